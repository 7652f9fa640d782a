use super::prints;
use crate::support::each_user;

#[test]
fn the_host_image_has_software_and_accounts_but_nothing_of_the_callers() {
    each_user(|project| {
        project.file("private", "");
        let script = format!(
            "id -un; id -gn; id -un 0; echo ~user; echo a b | awk '{{ print $2 }}'
             for path in {} {} /etc/shadow /etc/ssh /etc/ssl/private /etc/machine-id /var/lib /root; do
                 [ ! -e $path ] || echo $path
             done
             touch /usr/bin/new 2>/dev/null || echo read-only",
            project.path("private").display(),
            project.home().display(),
        );
        prints(&project, "", &script, "user\nuser\nroot\n/home/user\nb\nread-only\n");
    });
}
