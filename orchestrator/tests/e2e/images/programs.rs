//! Installations of each kind, made in the caller's home folder beside a file that must not show.

use super::{prints, sh};
use crate::support::{Project, each_user};

/// Prints the name of `~/private` if it can be seen.
fn peek(project: &Project) -> String {
    sh(project, "touch ~/private; chmod 700 ~");
    format!("ls {}/private 2>/dev/null || true", project.home().display())
}

fn at_home(project: Project, relative: &str) -> Project {
    let folder = project.home().join(relative);
    project.on_path(folder)
}

#[test]
fn a_venv_comes_with_its_packages_and_editable_projects() {
    each_user(|project| {
        sh(
            &project,
            r#"cd ~; /usr/bin/python3 -m venv --without-pip venv; mkdir -p checkout .local/bin
            site=$(echo venv/lib/python*/site-packages)
            echo 'word = "installed"' >$site/package.py; echo ~/checkout >$site/mine.pth
            echo 'word = "editable"' >checkout/mine.py; touch checkout/.env venv/pip.conf
            printf '#!%s\nimport package, mine\nprint(package.word, mine.word)\n' ~/venv/bin/python >venv/bin/tool
            chmod +x venv/bin/tool; ln -s ~/venv/bin/tool .local/bin"#,
        );
        let project = at_home(project, ".local/bin");
        let home = project.home().display().to_string();
        let script = format!(
            "tool; ls -A {home}/checkout; [ ! -e {home}/venv/pip.conf ]; {}",
            peek(&project)
        );
        prints(&project, "programs = ['tool']", &script, "installed editable\nmine.py\n");
    });
}

#[test]
fn a_venv_without_bytecode_is_pointed_out_once_with_a_remedy_that_works() {
    let project = Project::default();
    sh(
        &project,
        "/usr/bin/python3 -m venv --without-pip venv; cd venv/lib/python*/site-packages
        for name in a b c d; do mkdir $name; touch $name/__init__.py; done",
    );
    let scenario = "sandbox.programs = ['venv/bin/python']\nstep = [{ run = 'true' }]";
    project.file("a.scenario.toml", scenario);
    let advice = || {
        String::from_utf8(project.command().args(["run", "--repeat=2"]).output().unwrap().stderr)
            .unwrap()
    };
    let said = advice();
    assert_eq!(said.matches("has no bytecode").count(), 1, "{said}");
    sh(&project, said.split('`').nth(1).unwrap());
    assert_eq!(advice(), "");
}

#[test]
fn each_name_leads_to_the_very_program_that_was_declared() {
    each_user(|project| {
        sh(
            &project,
            "for v in a b; do /usr/bin/python3 -m venv --without-pip $v; cp /bin/true $v/bin/cat; done",
        );
        let sandbox = "programs = ['./a/bin/python', './b/bin/python3', 'cat']";
        let script =
            "for p in python python3; do $p -c 'import sys; print(sys.prefix[-1])'; done | cat";
        prints(&project, sandbox, script, "a\nb\n");
    });
}

#[test]
fn a_pyenv_shim_leads_to_its_version_and_no_other() {
    each_user(|project| {
        // pyenv's layout, with a copy of the system's Python as the installed version.
        sh(
            &project,
            r#"cd ~; v=.pyenv/versions/3; mkdir -p $v/bin $v/lib $v/envs/other .pyenv/shims .pyenv/versions/2
            python=$(realpath /usr/bin/python3); cp $python $v/bin/python3; ln -s /usr/lib/${python##*/} $v/lib
            printf '#!/bin/sh\n[ $1 = which ] && echo $PYENV_ROOT/versions/3/bin/$2\n' >.pyenv/pyenv
            printf '#!/bin/sh\nexport PYENV_ROOT="%s"\nexec "%s" exec "$program" "$@"\n' ~/.pyenv ~/.pyenv/pyenv >.pyenv/shims/python3
            chmod +x .pyenv/pyenv .pyenv/shims/python3"#,
        );
        let project = at_home(project, ".pyenv/shims");
        let script = format!(
            "cd $(python3 -c 'import sys; print(sys.prefix)'); ls . ..; {}",
            peek(&project)
        );
        prints(&project, "programs = ['python3']", &script, ".:\nbin\nlib\n\n..:\n3\n");
    });
}

#[test]
fn an_npm_bin_comes_with_its_modules_and_its_node() {
    each_user(|project| {
        sh(
            &project,
            r#"n=~/.nvm/versions/node/v1; mkdir -p $n/bin $n/include/node $n/etc node_modules/.bin node_modules/tool node_modules/dep linked
            cp $(realpath $(command -v node)) $n/bin/node; touch $n/etc/npmrc
            echo 'module.exports = "dep"' >node_modules/dep/index.js
            echo 'module.exports = "linked"' >linked/index.js; ln -s ../linked node_modules/linked
            printf '#!/usr/bin/env node\nconsole.log(require("dep"), require("linked"), process.execPath.includes(".nvm"))' >node_modules/tool/cli.js
            chmod +x node_modules/tool/cli.js; ln -s ../tool/cli.js node_modules/.bin/tool"#,
        );
        let project = at_home(project, ".nvm/versions/node/v1/bin");
        let script = format!("tool; ls $(dirname $(command -v node))/../etc; {}", peek(&project));
        prints(&project, "programs = ['./node_modules/.bin/tool']", &script, "dep linked true\n");
    });
}

#[test]
fn a_conda_environment_comes_without_the_others() {
    each_user(|project| {
        sh(
            &project,
            r#"cd ~; for p in conda conda/envs/used conda/envs/other; do mkdir -p $p/bin $p/conda-meta $p/share; done
            touch conda/.condarc; cp /bin/ls conda/bin/base; echo shared >conda/envs/used/share/data
            printf '#!/bin/sh\ncat ${0%%/*}/../share/data\n' >conda/envs/used/bin/tool; chmod +x conda/envs/used/bin/tool"#,
        );
        let project = at_home(at_home(project, "conda/bin"), "conda/envs/used/bin");
        let script = format!("tool; cd {}/conda; base -A . envs", project.home().display());
        prints(
            &project,
            "programs = ['tool', 'base']",
            &script,
            "shared\n.:\nbin\nconda-meta\nenvs\nshare\n\nenvs:\nused\n",
        );
    });
}

#[test]
fn a_script_brings_its_interpreter_and_a_binary_its_libraries() {
    each_user(|project| {
        sh(
            &project,
            r#"cd ~; mkdir bin libs; touch bin/other libs/other
            echo 'const char *word(void) { return "linked"; }' | cc -xc -shared -fPIC -o libs/libword.so -
            echo 'int puts(const char *); const char *word(void); int main(void) { puts(word()); }' |
                cc -xc -o bin/interpreter - -Llibs -lword -Wl,-rpath,'$ORIGIN/../libs'
            echo '#!/usr/bin/env interpreter' >bin/script; chmod 700 bin/* libs/*"#,
        );
        let project = at_home(project, "bin");
        let script = format!("script; cd {}; echo */*", project.home().display());
        prints(
            &project,
            "programs = ['script']",
            &script,
            "linked\nbin/interpreter bin/script libs/libword.so\n",
        );

        sh(&project, "mv ~/libs ~/moved");
        let moved = project.home().join("moved");
        let project = project.env("LD_LIBRARY_PATH", moved);
        prints(&project, "programs = ['script']", "script", "linked\n");
    });
}

#[test]
fn what_is_missing_is_named() {
    let project = Project::default();
    project.executable("orphan", "#!/usr/bin/env absent-interpreter\n");
    for (program, message) in
        [("absent-program", "absent-program"), ("./orphan", "`absent-interpreter`")]
    {
        let outcome = project
            .scenario(&format!("[sandbox]\nprograms = ['{program}']\n[[step]]\nrun = 'true'"));
        assert!(matches!(outcome.says(message).code, Some(2 | 3)), "{outcome}");
    }
}

#[test]
fn a_shim_that_is_not_on_the_callers_path_is_not_asked() {
    let project = Project::default();
    project.executable("manager", "#!/bin/sh\ntouch asked");
    let shim = format!("#!/bin/sh\nexec {} exec tool", project.path("manager").display());
    project.executable("shims/tool", shim);
    prints(&project, "programs = ['./shims/tool']", "echo ran", "ran\n");
    assert!(!project.path("asked").exists());
}
