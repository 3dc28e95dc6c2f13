//! Runs the examples, which `cargo test` builds unless it is told to build less.

#[path = "../../examples/similarity/tokenizer.rs"]
mod tokenizer;

use crate::*;
use ebb_tests::{command, fixture, iris, model};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

fn example(name: &str) -> Command {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "{} is missing; run `cargo build -p ebb-host --examples`", path.display());
    command(path)
}

#[test]
fn minimal() {
    assert_eq!(example("minimal").succeeds(), "classes: [1, 0, 2]\nthe plugin has left the process\n");
}

#[test]
fn daemon() {
    let mut daemon = example("daemon")
        .arg(iris())
        .arg("0.05")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut requests = daemon.stdin.take().unwrap();
    let mut answers = BufReader::new(daemon.stdout.take().unwrap()).lines();
    let mut ask = |request: &str| {
        writeln!(requests, "{request}").unwrap();
        answers.next().unwrap().unwrap()
    };
    assert!(ask("status").starts_with("unloaded, loads: 0,"));
    assert_eq!(ask("6.1 2.8 4.7 1.2"), "class 1");
    assert!(
        ask(&format!("swap {}", small_model("double").display())).starts_with("error: the new model cannot")
    );
    assert!(ask(&format!("swap {}", iris().display())).starts_with("now serving"));
    assert!(ask("1 2").starts_with("error:"));
    wait_until(|| ask("status").starts_with("unloaded"));
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", daemon.id())).unwrap();
    assert!(!maps.contains("libebb") && !maps.contains("libonnxruntime"), "{maps}");
    assert_eq!(ask("7.7 2.6 6.9 2.3"), "class 2");
    drop(requests);
    assert!(daemon.wait().unwrap().success());
}

#[test]
fn similarity_and_its_tokenizer_agree_with_python() {
    let mut sentences = Vec::from(
        [
            "How do I bake bread?",
            "Knead the dough and let it rise.",
            "The train's 7:45 departure—delayed (again)!",
            "Crème brûlée, ÜBER naïve İstanbul; ΟΔΟΣ",
            "東京 is\tbig,\u{a0}서울 too 🙂 $5+x^2",
            "zero\u{200b}width \u{7}bell unaffableness",
            "",
        ]
        .map(String::from),
    );
    sentences.extend(["a".repeat(101), "very long ".repeat(100)]);
    let alphabet = Vec::from_iter(sentences[..6].concat().chars());
    let mut random = random(4);
    sentences.extend((0..30).map(|_| (0..40).map(|_| alphabet[random(alphabet.len())]).collect()));

    let script = root().join("host/tests/api/reference.py");
    let vocabulary = fixture("models/vocab.txt");
    let expected = python()
        .args([script, fixture("models/tokenizer.json"), model("minilm")])
        .args(&sentences)
        .succeeds();
    let expected: Vec<_> = expected.lines().map(|line| line.split_once(' ').unwrap()).collect();
    assert_eq!(expected.len(), sentences.len());

    let pieces = std::fs::read_to_string(&vocabulary).unwrap();
    let tokenizer = tokenizer::from_vocabulary(&pieces).unwrap();
    for (sentence, (_, ids)) in sentences.iter().zip(&expected) {
        let ours: Vec<_> =
            tokenizer::encode(&tokenizer, sentence).unwrap().iter().map(i64::to_string).collect();
        assert_eq!(ours.join(" "), *ids, "{sentence:?}");
    }

    let ranking = example("similarity").args([model("minilm"), vocabulary]).args(&sentences[..7]).succeeds();
    let ranking: Vec<_> = ranking.lines().map(|line| line.trim_start().split_once("  ").unwrap()).collect();
    assert_eq!((ranking.len(), ranking[0].1), (6, &*sentences[1]));
    for (similarity, sentence) in ranking {
        let python = expected[sentences.iter().position(|s| s == sentence).unwrap()].0;
        assert!(
            (similarity.parse::<f32>().unwrap() - python.parse::<f32>().unwrap()).abs() < 2e-4,
            "{sentence}"
        );
    }
}
