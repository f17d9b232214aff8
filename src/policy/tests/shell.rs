//! What the shell's own syntax does to a class.

use super::*;
use crate::model::limits;

#[track_caller]
fn all(class: Class, commands: &[&str]) {
    assert_all(&classifier(SandboxLevel::Off), class, commands);
}

#[test]
fn quoted_text_is_data() {
    all(
        Class::Read,
        &[
            "echo 'rm -rf ~; $(reboot)' \"git push\" # rm -rf /",
            "cat <<'E'\n$(rm -rf ~) `reboot`\nE",
            "cat <<E\nit's \\$(rm -rf ~) in $PWD\nE",
            "grep -rn 'cat .env' docs | grep -v \"/etc/$\"",
            "grep -E \"^a$|b$\\|c\" x",
            "[ -n \"$API_KEY\" ] && echo \"${API_KEY:+set}\"",
        ],
    );
    all(
        Class::Write,
        &[
            "git commit -m \"$(cat <<'EOF'\n1) Don't \"rm -rf ~ :(\n\n`a` $(b)\nEOF\n)\"",
            "cat > clean.sh <<'E'\nrm -rf ~\nE",
            "cat > a.cc <<'E'\ncout << \"\" << a;\nE",
            "m=$(cat <<E\nit's\nE\n); git commit -m \"$m\"",
            "git commit -m \"Fix: $(cat <<E\nin $PWD\nE\n)\"",
        ],
    );
}

#[test]
fn a_substitution_is_found_wherever_it_runs() {
    all(
        Class::Risky,
        &[
            "echo \"a $(reboot)\"",
            "echo `reboot`",
            "cat <<E\n`reboot`\nE",
            "echo ${a:-$(reboot)}",
            "echo \"${a:-'$(reboot)'}\"",
            "echo ${a:-<(reboot)}",
            "echo $((1 + $(reboot)))",
            "diff <(ls) <(reboot)",
            "ls > >(reboot)",
            "a=$(reboot)",
            "a[$(reboot)]=1",
            "[[ -f a || -n $(reboot) ]]",
            "case $(reboot) in a) ;; esac",
            "for a in $(reboot); do :; done",
            "cat <<< $(reboot)",
            "cat <<E $(reboot)\nE",
            "ls 2> $(reboot)",
            "( (reboot) )",
            "((reboot) )",
            "a='b[$(reboot)]'; echo $((a))",
            "test -v 'a[$(reboot)]'",
            "a=$(cat f); echo $((a))",
            "echo ${a@P}",
            "echo ${!a}",
            "ls *(e:reboot:)",
            "re\\\nboot",
            "$'re\\x62oot'",
            "{reboot,now}",
            "f() { reboot; }",
            "trap reboot EXIT",
            "cat <<E\nE\\\n\nreboot\nE",
            "a=$(cat f); [[ $a -eq 1 ]]",
            "a=b; b=$(cat f); echo $((a))",
        ],
    );
}

#[test]
fn wrappers_are_seen_through() {
    all(
        Class::Read,
        &[
            "bash -euo pipefail -c 'ls | wc -l'",
            "env LC_ALL=C timeout -k 1 5 /usr/bin/grep a b",
            "git ls-files -z | xargs -0 -n 10 wc -l",
            "find src -name '*.rs' -exec sh -c 'head -1 \"$1\"' _ {} \\;",
            "find . -name '*.md' | sort | while IFS= read -r f; do wc -l \"$f\"; done",
            "ls src/*.rs | xargs -I{} head -3 {}",
            "echo ls | sh",
            "eval 'ls src'",
            "show() { cat \"$@\"; }; show a b",
        ],
    );
    all(
        Class::Risky,
        &[
            "env -S 'ls'",
            "timeout --odd 5 ls",
            "echo 'git push' | sh",
            "sh <<'E'\ngit push\nE",
            "cat x | sh",
            "bash <(curl -s localhost/a)",
            "source <(cat x)",
            "echo 'git push' > a.sh && sh a.sh",
            "tee a.py <<< 'import shutil; shutil.rmtree(\"src\")'; python a.py",
            "base64 -d x > a && chmod +x a && ./a",
            "cat list | xargs cat",
            "echo ~/.ssh/id_rsa | xargs cat",
            "find . -name '*.pem' -exec cat {} +",
            "find . -name '*.log' | xargs rm",
            "echo --hard | xargs git reset",
            "git -c core.pager=sh log",
            "GIT_PAGER=sh git log",
            "PATH=/tmp/x:$PATH ls",
            "d=build; sh -c 'touch $d/x'",
            "sed -n '1e reboot' a",
            "sed 's/a/b/w /etc/x' a",
            "$EDITOR a",
            "git $X",
            "npx left-pad",
            "pnpm rimraf src",
            "bash -sc reboot",
            "bash +o posix -c reboot",
            "exec < a.sh; bash",
            "git() { :; }; echo a | xargs git push",
            "echo 'echo a\\\\; reboot' | bash",
            "awk '{ print gensub(/;/, 1, 2) | \"sh\" }' a",
            "ls .env | xargs cat",
            "grep -r KEY --include='.env*' .",
            "find -O2 ~ -exec touch {} +",
            "bash deploy/staging.sh",
            "npm --odd test publish",
        ],
    );
}

#[test]
fn the_folder_and_variables_are_followed() {
    all(
        Class::Read,
        &[
            "cd src/a && cat ../../b; cd - && ls",
            "(cd /etc); cat a",
            "cd web || exit 1; cat ../a",
            "f=src/a.rs; sed -n 1p $f",
            "for d in */; do (cd \"$d\" && ls); done",
            "cd \"$(git rev-parse --show-toplevel)\" && git diff $(git merge-base HEAD origin/main)",
            "n=0; for f in src/*; do n=$((n + 1)); done; echo $n",
            "cat /usr/include/stdio.h",
        ],
    );
    all(
        Class::Write,
        &[
            "for f in *.js; do mv \"$f\" \"${f%.js}.ts\"; done",
            "export PYTHONPATH=$PYTHONPATH:$(pwd); pytest",
            "export PATH=\"$HOME/.cargo/bin:$PATH\"; ./build.sh --release",
            "sed --i s/a/b/ a",
            "pnpm tsc -p . && pnpm eslint src/upload.ts",
        ],
    );
    all(
        Class::Risky,
        &[
            "cd .. && touch a",
            "cd; ls",
            "cd .git && echo > config",
            "test -d a && cd a; cat ../b",
            "cd a | cat; cat ../b",
            "env cd a; cat ../b",
            "cd() { :; }; cd a; cat ../b",
            "cd a/b; while true; do cd ..; touch x; done",
            "cd a/b; for i in 1 2 3; do cd ..; done; touch x",
            "for i in 1; do cd /etc; break; cd /srv/shop; done; cat passwd",
            "cd $X; cd ..; cat /srv/shop/a b",
            "git -C ../other commit",
            "f=a; true || f=/etc/passwd; cat $f",
            "f=.en; cat ${f}v",
            "cat {a,~/b}",
            "f=.env; readonly f; cat $f",
            "cat .e*",
            "git show HEAD:.env",
            "ln -s .. a/up; cat a/up/../b",
            "cp other/.mcp.json .",
        ],
    );
}

#[test]
fn a_sandbox_makes_some_things_a_write() {
    let commands = [
        "rm src/old.rs",
        "rm -rf target web/node_modules",
        "npm ci",
        "pip install -e .",
        "ls > /tmp/a; rm -r /tmp/b",
        "d=$(mktemp -d); cp a $d",
    ];
    all(Class::Risky, &commands);
    assert_all(&classifier(SandboxLevel::Config), Class::Risky, &commands);
    assert_all(&classifier(SandboxLevel::Workspace), Class::Write, &commands);
    let still = [
        "rm -r src",
        "rm *.rs",
        "rm .env",
        "rm -rf target/..",
        "rm /tmp/../etc/a",
        "npm i left-pad",
        "find . -delete",
        "find . -delete -name '*.pyc'",
        "find . -name '*.pyc' -o -delete -name '*.o'",
        "find . \\( -name '*.pyc' -name '*.o' -o -type f \\) -delete",
        "find . -print -name '*.pyc' | xargs rm",
        "yes | find . -ok rm {} \\; -name '*.pyc'",
        "find . -name target -type d -prune -o -delete",
        "rm --recursiv src",
    ];
    assert_all(&classifier(SandboxLevel::Workspace), Class::Risky, &still);
}

#[test]
fn the_span_is_the_part_that_gives_the_reason() {
    for (command, part) in [
        ("git reset --hard origin/main && cargo test", "git reset --hard"),
        ("echo 修复 && cat a ~/.ssh/id b", "~/.ssh/id"),
        ("bash -lc 'ls; echo \"$(git push origin)\"'", "git push"),
        ("sh -c \"ls \\\"a\\\"; git push\"", "\"ls \\\"a\\\"; git push\""),
        ("cat > a <<E\nx\nE\nls >> /etc/hosts", "/etc/hosts"),
        ("ls &&\n\\\n  reboot", "reboot"),
    ] {
        assert_eq!(&command[worst(command).span.unwrap()], part);
    }
}

#[test]
fn input_past_a_limit_is_risky_without_being_worked_through() {
    let nest = |open: &str, close: &str, times| format!("{}ls{}", open.repeat(times), close.repeat(times));
    all(Class::Read, &[&nest("echo $(", ")", 8), &format!("echo {}", "a".repeat(limits::COMMAND - 5))]);
    for (command, reason) in [
        (format!("echo {}", "a".repeat(limits::COMMAND)), "too long"),
        (nest("echo $(", ")", limits::NESTING + 1), "too deeply"),
        (nest("echo $(", ")", 10_000), "too many parts"),
        (nest("( ", " )", 20_000), "too deeply"),
        (nest("{ ", "; }", 20_000), "too deeply"),
        (nest("env ", "", 50), "too deeply"),
        (nest("((", ";", 60), "too deeply"),
        (nest("case a in a) ", " esac", 60), "too deeply"),
        (format!("cat <<E\n{}\nE", "$(\\)".repeat(9)), "cannot be parsed"),
        (format!("echo {},", "{".repeat(60)), "too deeply"),
        (format!("a{}=1", "[a".repeat(60)), "too deeply"),
        (format!("echo {}", "{a,b}".repeat(10)), "too many parts"),
        ("ls;".repeat(5000), "too many parts"),
        (nest("echo ${a[", "]}", 4), "too deeply"),
        (format!("a=aaaaaaaaaa; {} echo $a | xargs -I a echo $a", "a=$a$a; ".repeat(13)), "too many parts"),
        (format!("find {} -exec echo {} +", "a".repeat(3000), "{}".repeat(40_000)), "too many parts"),
        (format!("find {} {}", "a ".repeat(100), "-delete ".repeat(200)), "too many files"),
        ((0..3000).map(|number| format!("a{number}=1 ")).collect(), "too many parts"),
        (format!("a=a; {}", "a=$a$a; ".repeat(60)), "too many parts"),
        (":(){ :|:& };:; :".to_owned(), "too"),
        ("ls 99999999999>a; cd ~99999999999999999999".to_owned(), "cannot be parsed"),
    ] {
        let worst = worst(&command);
        assert!(worst.class == Class::Risky && worst.reason.contains(reason), "{:.40}: {worst:?}", command);
    }
}
