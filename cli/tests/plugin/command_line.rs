//! Flags, completion and the reference.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use crate::{
    fixtures::Fixture,
    test_env::{Ran, TestEnv, file, plugin, run},
};

#[test]
fn the_reference_is_current() {
    let written = fs::read_to_string("../docs/cli-reference.md").unwrap();
    assert!(
        run("reference").ok() == written,
        "run `cargo run --bin kubectl-headroom reference > docs/cli-reference.md`"
    );
}

#[test]
fn a_flag_that_would_mean_nothing_is_refused() {
    for arguments in [
        "backtest usage.csv -n shop",
        "-n shop version",
        "version --client --context prod",
        "explain api -A",
        "explain api --context a --context b",
        "savings -w",
        "export -o wide",
        "status --all-contexts --context a",
        "status --as-group team",
        "status -n shop/pods",
        "status --request-timeout soon",
        "status deployment/",
    ] {
        run(arguments).assert_fails(2, "error: ");
    }
}

#[test]
fn flags_may_come_before_the_command() {
    for arguments in
        ["-o json --client version", "-ojson version --client", "--output=json version --client"]
    {
        assert_eq!(run(arguments).json()["plugin"], env!("CARGO_PKG_VERSION"));
    }
    run("-n shop stats").assert_fails(2, "'status'");
    // Here the first `status` is a namespace.
    run("-An status status").assert_fails(1, "no kubeconfig");
}

#[test]
fn the_plugins_version_is_printed_even_with_no_cluster() {
    let ran = run("version");
    ran.assert_fails(1, "no kubeconfig");
    assert_eq!(ran.stdout, format!("Plugin: {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for arguments in ["version --client", "version --client -o yaml", "completion bash", "--help"] {
        let (_, closed) = io::pipe().unwrap();
        let ran = Ran::of(plugin(arguments).stdout(closed));
        assert_eq!((ran.code, ran.stderr.as_str()), (0, ""), "{arguments}");
    }
}

#[test]
fn bash_completes_a_flag_with_the_script() {
    let script = run("completion bash").ok();
    let ask = r#"COMP_WORDS=(kubectl-headroom status --pro); COMP_CWORD=2
        $(complete -p kubectl-headroom | sed -E 's/.*-F ([^ ]+).*/\1/') kubectl-headroom --pro status
        echo "${COMPREPLY[@]}""#;
    let file = file(script + ask);
    let ran = Ran::of(Command::new("bash").arg(file.path()).stdin(Stdio::null()));
    assert_eq!(ran.ok(), "--problems\n");
}

/// `command` has the words that are whole.
fn completed(mut command: Command, typed: &str) -> String {
    Ran::of(command.arg0("/usr/bin/kubectl_complete-headroom").arg(typed)).ok().replace('\n', " ")
}

#[test]
fn kubectl_is_told_the_commands_flags_and_values() {
    for (words, typed, expected) in [
        ("", "sav", "savings :4 "),
        ("-n shop", "ex", "explain export :4 "),
        ("status", "--al", "--all-contexts --all-namespaces :4 "),
        ("export -o", "", "csv json yaml :4 "),
        ("savings", "--by=n", "namespace :4 "),
        ("status --kubeconfig", "", ":0 "),
        ("backtest", "", ":0 "),
        ("explain", "", ":4 "),
    ] {
        assert_eq!(completed(plugin(words), typed), expected, "{words} {typed}");
    }
}

#[test]
#[ignore = "needs an API server"]
fn kubectl_is_told_the_names_in_the_cluster() {
    let env = TestEnv::new();
    env.apply(&Fixture::new(&env, "api", "").documents());
    for (words, typed, expected) in [
        ("explain -o json", "", "deployment/api :4 "),
        ("-n kube-node-lease explain", "", ":4 "),
        ("status --policy", "a", "api :4 "),
        ("status -n", "kube-n", "kube-node-lease :4 "),
        ("status --context", "", "test :4 "),
    ] {
        assert_eq!(completed(env.command(words), typed), expected, "{words} {typed}");
    }
}
