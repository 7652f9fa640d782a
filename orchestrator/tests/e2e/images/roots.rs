//! Root file systems, and real tools to make images of them.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::sh;
use crate::support::{Project, missing, tool};

pub struct Root<'a> {
    project: &'a Project,
    folder: PathBuf,
}

/// Resolves a name and asks for a page, with musl's resolver.
const MUSL_CLIENT: &str = r#"
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
    if (getaddrinfo("files.example.com", "80", &hints, &found)) return 1;
    int server = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(server, found->ai_addr, found->ai_addrlen)) return 2;
    dprintf(server, "GET / HTTP/1.1\r\nHost: files.example.com\r\nConnection: close\r\n\r\n");
    for (char byte; read(server, &byte, 1) == 1;) putchar(byte);
}
"#;

pub fn have_tools() -> bool {
    let absent = ["/bin/busybox", "/usr/bin/skopeo", "/usr/bin/musl-gcc"]
        .into_iter()
        .find(|path| !Path::new(path).exists());
    absent.inspect(|path| missing(&format!("{path} is not installed; run ci/test"))).is_none()
}

pub fn debian(project: &Project) -> Option<Root<'_>> {
    Some(Root { project, folder: tool("debian-root")? })
}

/// Nothing but BusyBox, as `/bin/sh`.
pub fn one_static_program(project: &Project) -> Root<'_> {
    sh(project, "mkdir -p root/bin; cp /bin/busybox root/bin/sh");
    Root { project, folder: project.path("root") }
}

/// Laid out like Alpine, with `/bin/client` linked against musl.
pub fn musl(project: &Project) -> Root<'_> {
    let root = one_static_program(project);
    project.file("client.c", MUSL_CLIENT);
    sh(
        project,
        "mkdir root/lib; cp /lib/ld-musl-*.so.1 root/lib; musl-gcc -o root/bin/client client.c",
    );
    root
}

impl Root<'_> {
    /// Copies it as an image to a destination in skopeo's words.
    pub fn publish(&self, destination: &str) {
        self.write_draft();
        sh(self.project, &format!("skopeo copy --quiet docker-archive:draft.tar {destination}"));
    }

    /// What `docker save example.test/root:1` would write.
    pub fn archive(&self) -> PathBuf {
        self.publish("docker-archive:saved.tar:example.test/root:1");
        self.project.path("saved.tar")
    }

    fn write_draft(&self) {
        let tar = format!("tar -cf layer.tar --exclude ./root -C {} .", self.folder.display());
        let digest = sh(self.project, &format!("{tar}; sha256sum layer.tar | cut -c -64"));
        let config = json!({
            "os": "linux",
            "architecture": backlot_images::architecture(),
            "config": { "Env": ["PATH=/usr/bin:/bin", "MADE_IN=image"] },
            "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{digest}")] },
        });
        let manifest = json!([{ "Config": "config.json", "Layers": ["layer.tar"] }]);
        self.project
            .file("config.json", config.to_string())
            .file("manifest.json", manifest.to_string());
        sh(self.project, "tar -cf draft.tar config.json manifest.json layer.tar");
    }
}
