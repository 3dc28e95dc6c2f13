//! Files from NumPy's and ONNX's own writers reach the model, and NumPy reads what comes out.

use serde_json::json;

use crate::*;

#[test]
fn every_format_gives_the_same_tensor() {
    let expected = outputs("cube.onnx -i cube.npy");
    assert_eq!(expected[0][1][2], json!([20.0, 21.0, 22.0, 23.0]));
    let names =
        std::fs::read_dir(&*FILES).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files: Vec<String> = names.filter(|name| name.starts_with("cube") && name != "cube.onnx").collect();
    assert_eq!(files.len(), 18);
    for file in files {
        assert_eq!(outputs(&format!("cube.onnx --input x={file}")), expected, "{file}");
    }
}

#[test]
fn standard_input_is_recognized_by_its_content() {
    for file in ["cube.npy", "cube.npz", "cube.pb", "cube.json", "cube.csv"] {
        let run =
            ebb("run cube.onnx -i -").stdin(std::fs::File::open(FILES.join(file)).unwrap()).output().unwrap();
        assert!(
            String::from_utf8_lossy(&run.stdout).contains("[20.0, 21.0, 22.0, 23.0]]]"),
            "{file}: {run:?}"
        );
    }
}

#[test]
fn one_file_gives_several_inputs_by_name() {
    write("pair.csv", "Stock\r\nword;note;count\r\ngröße;a;1\r\n007;b;2,0\r\n");
    write("pair.json", r#"{"word": ["größe", "007"], "count": {"shape": [2, 1], "data": [1, 2]}}"#);
    for file in ["pair.npz", "pair.csv", "pair.json"] {
        assert_eq!(outputs(&format!("pair.onnx -i {file}")), json!([[[1], [2]], ["größe", "007"]]), "{file}");
    }
    assert_eq!(outputs("pair.onnx -i count=5 -i word=\"a=b\" --output word_out"), json!([["a=b"]]));
}

#[test]
fn sequences_maps_and_optionals_go_in() {
    for input in ["sequence.pb", "[[1],[0,0]]"] {
        assert_eq!(outputs(&format!("sequence.onnx -i {input}")), json!([[[1.0], [0.0, 0.0]]]));
    }
    assert_eq!(outputs("sequence.onnx -i []"), json!([[]]));
    assert_eq!(outputs(r#"map.onnx -i {"x":2.5,"a":1}"#), json!([[[1.0, 2.5]]]));
    assert_eq!([outputs("optional.onnx"), outputs("optional.onnx -i [1]")], [json!([false]), json!([true])]);
}

#[test]
fn a_pb_file_of_another_kind_is_never_read_as_empty() {
    for (model, file, value) in [
        ("optional-scalar", "scalar", json!(7.0)),
        ("optional-scalar", "scalar-FLOAT", json!(7.0)),
        ("optional-scalar", "scalar-INT8", json!(7.0)),
        ("optional-scalar", "scalar-DOUBLE", json!(7.0)),
        ("optional-any", "packed", json!([7.0])),
        ("optional-any", "packed-empty", json!([])),
        ("optional-any", "some", json!([7.0])),
        ("optional-sequence", "some-sequence", json!([[1.0]])),
        ("optional-sequence", "sequence", json!([[1.0], [0.0, 0.0]])),
        ("optional-sequence", "empty-sequence", json!([])),
        ("sequence", "empty-sequence", json!([])),
    ] {
        assert_eq!(outputs(&format!("{model}.onnx -i {file}.pb"))[0], value, "{model} {file}");
    }
    assert_eq!(outputs("optional.onnx -i none.pb"), json!([false]));
    assert_fails(&mut ebb("run optional-any.onnx -i sequence.pb"), 3, "it has 2 values");
    for model in ["sequence", "optional-sequence", "map"] {
        for file in ["scalar", "packed", "packed-empty"] {
            assert_fails(&mut ebb(&format!("run {model}.onnx -i {file}.pb")), 3, "it holds a TensorProto");
        }
    }
}

#[test]
fn a_column_that_is_named_otherwise_is_read_or_named() {
    write("loan.csv", "Age,net income\n30,1.5\n");
    assert_eq!(outputs("loan.onnx -i loan.csv"), json!([[[30.0]], [[1.5]]]));
    write("loan-misspelt.csv", "age,net incme\n30,1.5\n");
    assert_fails(&mut ebb("run loan.onnx -i loan-misspelt.csv"), 3, "\"net incme\"");
    let made_up = ebb(r#"run loan.onnx --make-up -i {"age":1,"income":2}"#).finishes();
    assert!(made_up.status.success() && made_up.stderr.contains("\"income\""), "{made_up:?}");
}

#[test]
fn made_up_inputs_take_their_sizes_from_the_given_ones() {
    let types = |words: &str| -> Vec<Value> {
        let report = report(&mut ebb(&format!("run --make-up {words}")));
        report["inputs"].as_array().unwrap().iter().map(|input| input["type"].clone()).collect()
    };
    assert_eq!(types("minilm.onnx -i input_ids=[101,9,102]"), ["int64[1, 3]"; 3]);
    assert_eq!(types("loan.onnx --shape net_income=5x1"), ["float32[5, 1]"; 2]);
    assert_eq!(types("loan.onnx -i age=[[1],[2]] --dim n=3"), ["float32[2, 1]", "float32[3, 1]"]);
}

#[test]
fn a_spreadsheet_of_flowers_is_classified() {
    write(
        "flowers.csv",
        "\u{feff}Meadow survey;;;\r\n\r\nsl;sw;pl;pw\r\n6,1;2,8;4,7;1,2\r\n;;;\r\n5,7;3,8;1,7;0,3\r\n",
    );
    assert_eq!(outputs("iris.onnx -i flowers.csv")[0], json!([1, 0]));
}

#[test]
fn saved_outputs_equal_those_of_the_python_package() {
    ebb("run minilm.onnx -i sentence.npz --output-dir out/minilm").succeeds();
    let check = "import numpy as n; \
        n.testing.assert_allclose(n.load('out/minilm/output_0.npy'), n.load('embedding.npy'), atol=1e-5, strict=True)";
    python().args(["-c", check]).current_dir(&*FILES).succeeds();
}

#[test]
fn every_way_to_load_gives_the_same_answer() {
    for model in ["dense.onnx", "app.zip --entry assets/dense.onnx"] {
        for options in
            ["", "--weights copy", "--optimization none --threads 1 --fix-dim n=1 --memory-limit 512MiB"]
        {
            assert_eq!(
                outputs(&format!("{model} -i dense.npy {options}"))[0],
                dense_answer(),
                "{model} {options}"
            );
        }
    }
}
