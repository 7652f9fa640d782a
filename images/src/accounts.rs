//! `/etc/passwd` and `/etc/group`.

use crate::Entry;

/// The sandbox's two accounts, followed by whichever of an image's do not clash with them.
pub(crate) fn entries(has_bash: bool, image_passwd: &str, image_group: &str) -> [Entry; 2] {
    let shell = if has_bash { "/bin/bash" } else { "/bin/sh" };
    // `~` is the same folder whoever runs the steps.
    let passwd = format!(
        "root:x:0:0:root:/home/user:{shell}\n\
         user:x:1000:1000:user:/home/user:{shell}\n\
         nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    );
    let group = "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n".to_owned();
    [
        Entry::text("/etc/passwd", 0o644, merged(passwd, image_passwd)),
        Entry::text("/etc/group", 0o644, merged(group, image_group)),
    ]
}

/// Look-ups by id take the first line that matches, so only names can clash.
fn merged(ours: String, theirs: &str) -> String {
    let name = |line: &str| line.split(':').next().map(str::to_owned);
    let taken: Vec<_> = ours.lines().map(name).collect();
    let others = theirs.lines().filter(|line| !taken.contains(&name(line)));
    others.fold(ours, |text, line| text + line + "\n")
}
