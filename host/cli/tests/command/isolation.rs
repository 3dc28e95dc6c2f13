//! `--isolate`, `--provider`, and the builds that have providers.

use ebb_tests::fixture;
use serde_json::json;

use crate::*;

#[test]
fn a_crash_has_a_status_of_its_own() {
    assert_eq!(outputs("--isolate divide.onnx -i a=[6] -i b=[3]"), json!([[2]]));
    assert_fails(&mut ebb("run --isolate divide.onnx -i a=[-9223372036854775808] -i b=[-1]"), 11, "SIGFPE");
}

#[test]
fn the_built_in_plugin_is_its_own_helper_and_leaves_nothing() {
    assert!(ebb("leakcheck --isolate --cycles 3").env_remove("EBB_PLUGIN").succeeds().contains("PASS"));
}

#[test]
fn the_cpu_stands_in_only_if_it_is_listed_and_then_with_a_warning() {
    assert_fails(&mut ebb("leakcheck --provider cuda"), 2, "--isolate");
    assert_fails(&mut ebb("run --isolate --provider cuda,device_id=1"), 10, "ebb runtime install");
    let run = ebb("run --isolate --provider cuda --provider cpu").finishes();
    assert!(run.stdout.contains("Providers: CPUExecutionProvider") && run.stderr.contains("cuda"), "{run:?}");
}

#[test]
fn an_installed_openvino_build_runs_a_model() {
    let home = scratch("command-openvino");
    let mut install = ebb("runtime install --build openvino");
    install.env("XDG_CACHE_HOME", &home).env("PATH", fixture("venv/bin"));
    let installed = report(install.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", fixture("wheels")));
    let with_it = |words| report(ebb(words).env("EBB_RUNTIME", installed["path"].as_str().unwrap()));
    assert_eq!(with_it("runtime which")["providers"][0], "OpenVINOExecutionProvider");
    let run = with_it("run --isolate --provider openvino,device_type=CPU minilm.onnx --make-up");
    assert_eq!(run["providers"], json!(["OpenVINOExecutionProvider"]));
    assert_fails(&mut ebb("runtime install --build cuda --arch aarch64"), 10, "no official cuda build");
    std::fs::remove_dir_all(home).unwrap();
}
