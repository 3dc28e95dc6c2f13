//! Reading a file takes at most five times its size in memory, whatever its shape.

use crate::*;

/// Runs a command, and prints its output and then its peak resident memory in KiB.
const MEASURE: &str = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";

/// Runs the model that counts the values of `input`, requires `count`, and gives the peak in bytes.
fn peak(kind: &str, input: &str, count: usize) -> usize {
    let mut python = python();
    python.args(["-S", "-c", MEASURE, env!("CARGO_BIN_EXE_ebb"), "run", "--json", "-t1", "-i", input]);
    let printed = python.arg(format!("size-{kind}.onnx")).current_dir(&*FILES).succeeds();
    let (report, peak) = printed.split_once('\n').unwrap();
    assert_eq!(serde_json::from_str::<Value>(report).unwrap()["outputs"][0]["data"], count, "{input}");
    peak.trim().parse::<usize>().unwrap() << 10
}

/// The files are small, for an unoptimized command, so what it takes with no file is not counted.
#[track_caller]
fn assert_bounded(name: &str, kind: &str, [start, repeated, end]: [&str; 3], values_each: usize) {
    let size = if std::env::var_os("EBB_TEST_ALL").is_some() { 16 << 20 } else { 1 << 20 };
    let times = size / repeated.len();
    write(name, [start, &repeated.repeat(times), end].concat());
    let rise = peak(kind, name, (times + 1) * values_each).saturating_sub(peak(kind, "1", 1));
    assert!(rise <= 5 * size, "{name} of {size} bytes took {rise}");
}

#[test]
fn csv_with_many_short_rows() {
    assert_bounded("tall.csv", "FLOAT", ["a,b\r\n", "6.1,2.8\r\n", "1,2"], 2);
}

#[test]
fn csv_with_one_long_row() {
    assert_bounded("wide.csv", "INT64", ["", "101,", "1"], 1);
}

#[test]
fn json_with_many_short_lists() {
    assert_bounded("tall.json", "FLOAT", ["{\"x\": [", "[6.1,2.8],", "[1,2]]}"], 2);
}

#[test]
fn json_with_one_long_list_of_digits() {
    assert_bounded("wide.json", "INT64", ["[", "0, ", "1]"], 1);
}
