//! `ebb prepare` and `ebb cache`.

use crate::*;

fn states(words: &str, key: &str) -> Vec<String> {
    let report = report(&mut ebb(words));
    report[key].as_array().unwrap().iter().map(|entry| entry["state"].as_str().unwrap().into()).collect()
}

#[test]
fn an_entry_is_prepared_used_and_pruned_when_stale() {
    write("changing.onnx", std::fs::read(FILES.join("dense.onnx")).unwrap());
    assert!(states("cache list", "entries").is_empty());
    assert_eq!(report(&mut ebb("prepare changing.onnx"))["changed"], true);
    assert_eq!(report(&mut ebb("prepare changing.onnx"))["changed"], false);
    let run = report(&mut ebb("run changing.onnx --prepared -i dense.npy"));
    assert_eq!([&run["prepared"], &run["outputs"][0]["data"]], [&true.into(), &dense_answer()]);
    assert!(states("cache prune --older-than 1d --max-size 1GiB", "removed").is_empty());

    write("changing.onnx", std::fs::read(FILES.join("cube.onnx")).unwrap());
    assert_eq!(states("cache prune --dry-run", "removed"), ["stale"]);
    assert!(ebb("cache list").succeeds().contains("changing.onnx"));
    assert_eq!(states("cache prune", "removed"), ["stale"]);
    assert!(states("cache list", "entries").is_empty());
}

#[test]
fn a_copy_shares_the_entry_and_keeps_it_valid() {
    for name in ["original.onnx", "duplicate.onnx"] {
        write(name, std::fs::read(FILES.join("dense.onnx")).unwrap());
    }
    assert_eq!(report(&mut ebb("prepare original.onnx --cache-dir shared"))["changed"], true);
    assert_eq!(report(&mut ebb("prepare duplicate.onnx --cache-dir shared"))["changed"], false);
    write("original.onnx", "something else");
    assert_eq!(states("cache list --cache-dir shared", "entries"), ["valid"]);
    assert!(ebb("cache list --cache-dir shared").succeeds().contains("duplicate.onnx"));
}

#[test]
fn valid_entries_go_only_on_request() {
    for choice in ["--all", "--max-size 1KiB", "--older-than 0s"] {
        ebb("prepare app.zip --entry assets/dense.onnx --cache-dir chosen").succeeds();
        assert_eq!(
            states(&format!("cache prune --cache-dir chosen {choice}"), "removed"),
            ["valid"],
            "{choice}"
        );
    }
}

#[test]
fn an_unusable_cache_fails_prepare_but_not_run() {
    assert_fails(&mut ebb("prepare dense.onnx --cache-dir dense.npy"), 7, "no prepared copy");
    assert_eq!(outputs("dense.onnx --cache-dir dense.npy -i dense.npy")[0], dense_answer());
}

#[test]
fn a_snapshot_is_made_used_verified_and_pruned() {
    let prepare =
        || report(&mut ebb("prepare dense.onnx --snapshot --cache-dir snapshots"))["changed"].take();
    ebb("prepare dense.onnx --cache-dir snapshots").succeeds();
    assert_eq!([prepare(), prepare()], [true, false]);
    let run = report(&mut ebb("run dense.onnx --snapshot --cache-dir snapshots -i dense.npy"));
    assert_eq!([&run["snapshot"], &run["outputs"][0]["data"]], [&true.into(), &dense_answer()]);
    assert_eq!(
        report(&mut ebb("bench dense.onnx --snapshot --cache-dir snapshots --runs 1"))["snapshot"],
        true
    );
    assert_eq!(report(&mut ebb("run dense.onnx --cache-dir snapshots -i dense.npy"))["snapshot"], false);
    assert_eq!(report(&mut ebb("cache verify --cache-dir snapshots"))["checked"], 2);

    let entries = report(&mut ebb("cache list --cache-dir snapshots"))["entries"].take();
    let snapshot = entries.as_array().unwrap().iter().find(|entry| entry["kind"] == "snapshot").unwrap();
    write(&format!("snapshots/{}/image", snapshot["name"].as_str().unwrap()), "something else");
    let verified = ebb("cache verify --cache-dir snapshots").finishes();
    assert!(verified.status.code() == Some(1) && verified.stdout.contains("1 broken, of 2"), "{verified:?}");
    assert_eq!(states("cache prune --cache-dir snapshots", "removed"), ["broken"]);
}

#[test]
fn a_snapshot_needs_a_file_and_a_private_folder() {
    assert_eq!(report(&mut ebb("run --snapshot --cache-dir built-in"))["snapshot"], true);
    assert_fails(&mut ebb("run app.zip --entry assets/dense.onnx --snapshot"), 2, "--entry");
    let everyones = std::os::unix::fs::PermissionsExt::from_mode(0o777);
    std::fs::set_permissions(FILES.join("built-in"), everyones).unwrap();
    assert_fails(&mut ebb("prepare dense.onnx --snapshot --cache-dir built-in"), 7, "others can write");
    assert_eq!(outputs("dense.onnx --snapshot --cache-dir built-in -i dense.npy")[0], dense_answer());
}
