//! `ebb runtime install` and `ebb runtime which`. pip is pointed at the fixtures, so no network is used.

use std::fs;

use ebb_tests::fixture;

use crate::*;

#[test]
fn an_installed_runtime_is_found_and_repaired() {
    let home = scratch("command-home");
    let at_home = |words| {
        let mut ebb = ebb(words);
        ebb.env_remove("EBB_RUNTIME").env("XDG_CACHE_HOME", &home);
        ebb.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", fixture("wheels"));
        ebb.env("PATH", fixture("venv/bin"));
        report(&mut ebb)
    };
    let installed = at_home("runtime install");
    let library = Path::new(installed["path"].as_str().unwrap());
    assert!(library.starts_with(&home) && library.with_file_name("ThirdPartyNotices.txt").is_file());
    let which = at_home("runtime which");
    assert_eq!(
        [&which["origin"], &which["version"], &which["path"]],
        [&"user_cache".into(), &installed["version"], &installed["path"]]
    );
    assert_eq!(at_home("runtime install")["changed"], false);

    fs::write(library, "damaged").unwrap();
    assert_eq!(at_home("runtime install")["changed"], true);
    assert_eq!(at_home("run")["outputs"][0]["data"], serde_json::json!([1, 0, 2]));
}

#[test]
fn pips_sources_apply_but_not_its_rules_for_projects() {
    let folder = scratch("command-pip");
    std::os::unix::fs::symlink(fixture("wheels"), folder.join("wheels")).unwrap();
    fs::write(folder.join("pins.txt"), "onnxruntime==1.0\nabsent").unwrap();
    fs::write(folder.join("pip.conf"), "[global]\nrequire-hashes = true\nrequirement = pins.txt\n").unwrap();
    for module in ["pip.py", "runpy.py"] {
        fs::write(folder.join(module), "raise SystemExit('imported from the working folder')").unwrap();
    }
    // The fixtures' pip, in a Python that is no virtual environment.
    let ask = |code| python().args(["-c", code]).succeeds().trim().to_string();
    let base_python = ask("import os, sys; print(os.path.realpath(sys.executable))");
    std::os::unix::fs::symlink(base_python, folder.join("python3")).unwrap();
    let mut install = ebb("runtime install --dir runtime");
    install
        .current_dir(&folder)
        .env("PATH", &folder)
        .env("PYTHONPATH", ask("import site; print(site.getsitepackages()[0])"));
    install.envs([
        ("PIP_NO_INDEX", "1"),
        ("PIP_FIND_LINKS", "wheels"),
        ("PIP_CONFIG_FILE", "pip.conf"),
        ("PIP_REQUIRE_VIRTUALENV", "true"),
        ("PIP_CONSTRAINT", "pins.txt"),
        ("PIP_NO_BINARY", ":all:"),
    ]);
    assert_eq!(report(&mut install)["changed"], true);
}

#[test]
fn a_wrong_wheel_or_no_python_installs_nothing() {
    let folder = scratch("command-refused");
    let wheel = fixture("wheels/onnxruntime-1.32.0-cp311-cp311-manylinux_2_28_x86_64.whl");
    assert_fails(
        ebb("runtime install --arch aarch64 --from").arg(&wheel).arg("--dir").arg(&folder),
        5,
        "SHA-256",
    );
    assert_fails(ebb("runtime install --dir").arg(&folder).env("PATH", &folder), 7, "--from");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    ebb("runtime install --arch x86_64 --from")
        .arg(&wheel)
        .arg("--dir")
        .arg(&folder)
        .env("PATH", &folder)
        .succeeds();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
}

#[test]
fn which_gives_the_reason() {
    assert!(ebb("runtime which").succeeds().contains("named by EBB_RUNTIME"));
    let older = report(ebb("runtime which --runtime").arg(ebb_tests::runtime_version("1.20.1")));
    assert_eq!([&older["origin"], &older["version"]], ["option", "1.20.1"]);
}
