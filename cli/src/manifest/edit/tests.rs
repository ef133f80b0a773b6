use super::*;

/// Gives the container at `/c` a CPU request of 250m and a CPU limit of 2.
fn edit(text: &str) -> Result<String> {
    let cpu = |amount: &str| Patch::Fields(vec![("cpu", Patch::Text(amount.into()))]);
    let resources = Patch::Fields(vec![("requests", cpu("250m")), ("limits", cpu("2"))]);
    let manifest = Manifest::parse(None, text.as_bytes())?;
    let document =
        manifest.documents.iter().position(|document| document.get("c").is_some()).unwrap();
    let address = Address { document, steps: vec!["c".into()] };
    manifest.edited(&[(address, Patch::Fields(vec![("resources", resources)]))])
}

/// With every kind of line break, and with none at the end.
#[track_caller]
fn assert_edit(before: &str, after: &str) {
    for line_break in ["\n", "\r\n", "\r"] {
        let [before, after] = [before, after].map(|text| text.replace('\n', line_break));
        assert_eq!(edit(&before).unwrap(), after);
        assert_eq!(edit(before.trim_end()).unwrap(), after.trim_end());
    }
}

const ADDED: &str = "    requests:\n      cpu: 250m\n    limits:\n      cpu: \"2\"\n";

#[test]
fn values_keep_their_quotes_and_comments() {
    assert_edit(
        "# größe\nc:\n  resources:\n    limits: {cpu: '4' , memory: 1Gi}  # cap\n\n    requests:\n      cpu: \"1\"   # guess\n",
        "# größe\nc:\n  resources:\n    limits: {cpu: '2' , memory: 1Gi}  # cap\n\n    requests:\n      cpu: \"250m\"   # guess\n",
    );
}

#[test]
fn what_is_missing_is_added_at_the_files_own_indent() {
    assert_edit(
        "c:\n    resources:\n        requests:\n            memory: 1Gi # heap\n    # next\n    x: 1\n",
        "c:\n    resources:\n        requests:\n            memory: 1Gi # heap\n            cpu: 250m\n        limits:\n            cpu: \"2\"\n    # next\n    x: 1\n",
    );
}

#[test]
fn resources_are_added_after_any_kind_of_last_value() {
    for last in ["name: a", "args:\n  - a\n  - [b,\n     c]", "env:\n    - a: \"b\" # c", "tty:"] {
        assert_edit(&format!("c:\n  {last}\n"), &format!("c:\n  {last}\n  resources:\n{ADDED}"));
    }
}

#[test]
fn a_script_at_the_end_is_not_touched() {
    for script in ["|+\n    echo a\n\n    # b\n", "|\n    one line\n", ">-\n    a\n    b\n", "|\n"]
    {
        let before = format!("c:\n  name: a\n  run: {script}z: 1\n");
        let after = format!("c:\n  name: a\n  resources:\n{ADDED}  run: {script}z: 1\n");
        assert_eq!(edit(&before).unwrap(), after);
    }
}

#[test]
fn empty_resources_are_filled() {
    for blank in ["", " {}", " { }", " ~", " null"] {
        for comment in ["", " # none"] {
            let after = format!("c:\n  resources:{comment}\n{ADDED}  name: a\n");
            assert_edit(&format!("c:\n  resources:{blank}{comment}\n  name: a\n"), &after);
        }
    }
}

#[test]
fn flow_stays_flow_and_json_stays_json() {
    assert_edit(
        "c: {name: a, resources: {requests: {}, }}\n",
        "c: {name: a, resources: {requests: {cpu: 250m}, limits: {cpu: \"2\"}, }}\n",
    );
    assert_edit(
        "{\"c\": {\"resources\": {\n  \"requests\": {\"cpu\": 1}\n}}}\n",
        "{\"c\": {\"resources\": {\n  \"requests\": {\"cpu\": \"250m\"},\n  \"limits\": {\"cpu\": \"2\"}\n}}}\n",
    );
}

#[test]
fn other_documents_and_their_anchors_stay() {
    let others = "---\n# empty\n---\na: &x [1]\nb: *x\n...\n---\n";
    let after = format!("{others}c: &unused\n  name: a\n  resources:\n{ADDED}---\nd: 1\n");
    assert_edit(&format!("{others}c: &unused\n  name: a\n---\nd: 1\n"), &after);
}

#[test]
fn shared_values_and_templates_are_refused_by_name() {
    for (text, cause) in [
        ("c:\n  resources: &small {a: 1}\nd: *small\n", "line 2 is under the anchor &small"),
        ("d: &small {a: 1}\nc:\n  resources: *small\n", "line 3 is the alias *small"),
        ("d: &one 1\nc:\n  resources: {requests: {cpu: *one}}\n", "line 3 is the alias *one"),
        ("d: &base {a: 1}\nc:\n  <<: *base\n", "line 3 merges in *base, which may hold resources"),
        ("c:\n  resources: {{ .Values.resources }}\n", "line 2 is a template"),
        ("c:\n  resources:\n    {{- toYaml . | nindent 4 }}\n", "line 3 is a template"),
        ("c:\n  resources: [1]\n", "line 2 does not have the shape"),
        ("c:\n  resources: {\n    # none\n    }\n", "edit it by hand"),
        ("a: |\n  {{ $value }}\nb: 1\nd: 1\ne: 1\nc: : [\n", "not valid YAML"),
    ] {
        let error = edit(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn of_a_key_that_is_given_twice_the_last_is_edited() {
    assert_edit(
        "c:\n  resources: {requests: {cpu: 1, cpu: 3}, limits: {cpu: 4}}\n",
        "c:\n  resources: {requests: {cpu: 1, cpu: 250m}, limits: {cpu: \"2\"}}\n",
    );
}

#[test]
fn long_comments_and_hashes_like_numbers_stay() {
    let start = format!("c:\n  sha: 8e71234\n  env:\n{}  - a\n", "  # - old\n".repeat(100));
    assert_edit(&start, &format!("{start}  resources:\n{ADDED}"));
}

#[test]
fn what_only_kubectl_takes_for_yaml_stays() {
    let start = "a: 1\n---\n\u{feff}c:\n  args: [cat, -]\n  name: \"a\"# größe\n";
    assert_eq!(edit(start).unwrap(), format!("{start}  resources:\n{ADDED}"));
}

#[test]
fn one_of_several_json_objects_in_a_row_is_edited() {
    let sizes = r#""resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": "2"}}"#;
    assert_edit(
        "{\"a\": \"ü\"}\n{\"c\": {\"resources\": {}}}{\"z\": 1}\n",
        &format!("{{\"a\": \"ü\"}}\n{{\"c\": {{{sizes}}}}}{{\"z\": 1}}\n"),
    );
}

#[test]
fn a_file_is_written_only_if_its_other_bytes_can_stay() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rewritten = |bytes: &[u8]| {
        std::fs::write(&file, bytes)?;
        Manifest::read(Some(file.path()))?.stage("a: 2")?.commit()?;
        anyhow::Ok(std::fs::read_to_string(&file)?)
    };
    assert_eq!(rewritten(b"a: 1").unwrap(), "a: 2");
    assert_eq!(rewritten(b"\xef\xbb\xbfa: 1").unwrap(), "\u{feff}a: 2");
    for bytes in [&b"\xff\xfea\0:\0"[..], b"a: 1 # gr\xf6sse"] {
        assert!(format!("{:#}", rewritten(bytes).unwrap_err()).contains("save it as UTF-8"));
        assert_eq!(std::fs::read(&file).unwrap(), bytes);
    }
}
