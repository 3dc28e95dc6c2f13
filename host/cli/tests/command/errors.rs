//! Each cause of failure has its own exit status, and a message on stderr that names it.

use std::fs::File;

use crate::*;

#[test]
fn statuses_differ_by_cause() {
    write("corrupt.onnx", "not a model");
    write("short.npy", &std::fs::read(FILES.join("cube.npy")).unwrap()[..150]);
    let batch = "run minilm.onnx --make-up --dim batch_size=256 --dim sequence_length=128";
    for (words, status, message) in [
        ("run --memory-limit lots", 2, "512MiB"),
        ("inspect", 2, "<MODEL>"),
        ("bench cube.onnx --dim m=2", 2, "no free dimension named \"m\". The model takes x float32[n, 3, 4]"),
        ("run cube.onnx -i cube.npy -i x=cube.npy", 2, "twice"),
        ("run cube.onnx", 3, "--input x=FILE"),
        ("run cube.onnx -i why=cube.npy", 3, "why"),
        ("run cube.onnx -i short.npy", 3, "cut short"),
        ("run cube.onnx -i objects.npy", 3, "pickled"),
        ("run iris.onnx -i cube.npy", 3, "got the shape [2, 3, 4]"),
        ("run iris.onnx -i [[1,2,3,4],[1,2,3]]", 3, "[1]: expected a list of 4"),
        ("run pair.onnx -i cube.npy", 3, "NAME=FILE"),
        ("run pair.onnx -i count=1.5", 3, "int64, which cannot hold 1.5"),
        ("run corrupt.onnx", 4, "corrupt.onnx"),
        ("run app.zip", 4, "--entry. Its models: packed.onnx, assets/dense.onnx"),
        ("run app.zip --entry packed.onnx", 4, "zip -0"),
        ("run --runtime corrupt.onnx", 5, "corrupt.onnx"),
        ("run --plugin corrupt.onnx", 5, "corrupt.onnx"),
        (&format!("{batch} --memory-limit 256MiB"), 6, "limit"),
        ("run absent.onnx", 7, "absent.onnx"),
        ("run cube.onnx -i absent.npy", 7, "absent.npy"),
        ("run --output-dir cube.npy", 7, "cannot create cube.npy"),
        (&format!("{batch} --timeout 1ms"), 8, "1 ms"),
        ("run minilm.onnx --make-up -i input_ids=[[999999]]", 9, "999999"),
    ] {
        assert_fails(&mut ebb(words), status, message);
    }
}

#[test]
fn an_error_or_a_warning_is_said_once() {
    for (words, message) in [
        ("run minilm.onnx --make-up -i input_ids=[[999999]]", "999999"),
        ("run bad-attribute.onnx --make-up", "fmod"),
        ("run dense.onnx --make-up --cache-dir dense.npy", "ebb: warn: "),
        ("inspect dense.onnx --fix-dim batchsize=1", "batchsize"),
        ("prepare dense.onnx --cache-dir dense.npy", "ebb: warn: "),
    ] {
        let stderr = ebb(words).finishes().stderr;
        assert_eq!(stderr.lines().filter(|line| line.contains(message)).count(), 1, "{words}: {stderr}");
    }
}

#[test]
fn json_errors_are_json() {
    for (words, cause) in [("run cube.onnx --json", "input"), ("run --json --nonsense", "usage")] {
        let run = ebb(words).finishes();
        let error: Value = serde_json::from_str(&run.stderr).unwrap();
        assert_eq!(error["error"]["cause"], cause);
        assert_eq!(error["error"]["status"], run.status.code().unwrap());
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    for words in ["run", "run --json", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = ebb(words).stdout(writer).output().unwrap();
        assert!(run.status.success() && run.stderr.is_empty(), "{words}: {run:?}");
    }
    let run = ebb("run").stdout(File::options().write(true).open("/dev/full").unwrap()).output().unwrap();
    assert_eq!(run.status.code(), Some(7), "{run:?}");
}
