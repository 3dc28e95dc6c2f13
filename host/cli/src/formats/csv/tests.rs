//! Tables as people save them give the clean table's values, and doubtful ones a message.

use ebb_host::{DType, Dimension};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::testing::seeded;

/// `shape` has 0 for a free dimension.
fn parse(bytes: impl AsRef<[u8]>, dtype: DType, shape: &[usize], options: &Options) -> Result<Array> {
    Ok(parse_with_notes(bytes, dtype, shape, options)?.array)
}

fn parse_with_notes(
    bytes: impl AsRef<[u8]>,
    dtype: DType,
    shape: &[usize],
    options: &Options,
) -> Result<Reading> {
    let dimension = |&size: &usize| if size == 0 { Dimension::Free } else { Dimension::Fixed(size) };
    let expected = Expected { element: Element(dtype), shape: Some(shape.iter().map(dimension).collect()) };
    let Reading { array, notes } = sheet(bytes)?.read("x", Part::Whole, &expected, options)?;
    Ok(Reading { array: expected.fit(array)?, notes })
}

fn sheet(bytes: impl AsRef<[u8]>) -> Result<Sheet> {
    Sheet::new(Text::decode(bytes.as_ref().into())?)
}

fn doubles(shape: &[usize], values: &[f64]) -> Array {
    Array::from_values(Element(DType::Float64), shape.into(), values.iter().copied().map(Scalar::Float))
        .unwrap()
}

#[test]
fn saved_forms_give_the_same_table() {
    for text in [
        "1.5,-2,3000.25\n4,5.5,6",
        "\u{feff}a,b,c\r\n1.5,-2,3000.25\r\n\r\n4,5.5,6\r\n,,\r\n",
        "Flowers, as measured\nExported,2024\n\na,b,c\n1.5,-2,3000.25\n4,5.5,6\nSource: a meadow\n",
        "Report 2024;;\na;b;c\n1,5;\u{2212}2;3.000,25\n4;5,5;6\n",
        "sep=;\r1,5;-2;3 000,25\r4;5,5;6\r",
        "\"1,5\",\"-2\",\"3000,25\"\n\"4\",\"5,5\",\"6\"\n",
        "1.5, -2, \"3,000.25\"\n4, 5.5, +6\n",
        "# saved by NumPy\n1.5e+00 -2.0e+00   3.00025e+03\n4 5.5 6\n",
        "1,5\t-2\t3000,25\t\n4\t5,5\t6\t\n",
        "a,b,c\n-,-,-\n１．５,(2),3000.25\n4,5.5,6\n",
        "a,b,c\ncm,cm,g\n1.5,2-,3000.25\n4,5.5,6\n",
        ",a,b,c\n0,1.5,-2,3000.25\n1,4,5.5,6\n",
        ",0,1,2\n0,1.5,-2,3000.25\n1,4,5.5,6\n",
        "a,b,c,kind\n1.5,-2,3000.25,red\na,b,c,kind\n4,5.5,6,blue\n",
    ] {
        let array = parse(text, DType::Float64, &[0, 3], &Options::default());
        assert_eq!(
            array.map_err(|failure| failure.message),
            Ok(doubles(&[2, 3], &[1.5, -2.0, 3000.25, 4.0, 5.5, 6.0])),
            "{text}"
        );
    }
}

#[test]
fn damage_and_doubt_are_named_with_their_line() {
    for (text, message) in [
        ("1,oops,3\n4,5,6\n7,8,9", "line 1, column 2: expected a number, found \"oops\""),
        ("oops,2,3\n4,5,6\n7,8,9", "line 1, column 1: expected a number"),
        ("NA,NA,NA\n4,5,6", "line 1, column 1: the value is missing"),
        ("a,b,c\n\n\n1,,3\n4,5,6", "line 4, column 2 (b): the value is missing"),
        ("#DIV/0!,2,3\n4,5,6", "line 1, column 1"),
        ("1,2\n4,5,6\n7,8,9", "line 2 has 3 cells, and line 1 has 2"),
        ("1,2,3\n4,5,6\nTotal,7,9", "line 3, column 1"),
        ("1.234;2;3", "--csv-decimal"),
        ("1,234\t2\t3", "--csv-decimal"),
        ("0,1,2\n1.5,2.5,3.5", "--csv-header"),
        ("1,2,3,4", "expects float64[?, 3], and the table has 1 row(s) of 4 column(s)"),
        ("a,b,c\n1,2,\n4,5,", "column 3 (c) has no values"),
        ("a,b,c,class\n1,,3,0\n4,,6,1", "column 2 (b) has no values"),
        ("name,a,b,c\n,1,2,3\n,4,5,6", "column 1 (name) has no values"),
        ("a,b,c,kind,note\n1,2,3,red,NA\n4,5,6,blue,", "choose the others with --csv-columns 1,2,3"),
        ("a,b,c\n1,,3\n4,,6", "line 2, column 2 (b): the value is missing"),
        ("1,2,5%", "found \"5%\""),
        ("1,2,3,\"red\n4,5,6,blue", "line 1: a quote is not closed"),
        ("a,b,c\n", "no row of numbers"),
        (" \n", "empty"),
    ] {
        let failure = parse(text, DType::Float64, &[0, 3], &Options::default()).expect_err(text);
        assert!(failure.message.contains(message), "{text:?} gave: {failure}");
    }
}

#[test]
fn a_row_of_totals_is_refused_or_noted() {
    let table = |last: &str| format!("name,a,b\np,1.5,2\nq,3,4\nr,5,6\n{last}\n");
    let read = |text: &str, options: &Options| parse_with_notes(text, DType::Float64, &[0, 2], options);
    let chosen = Options { csv_columns: vec!["b".into(), "a".into()], ..Options::default() };
    for last in ["Total,9.5,12", "GRAND TOTAL:,1,1", "Summe,,12", "Total of 3,9.5,12", "Sum,9.5,12\nMean,3,4"]
    {
        for options in [&Options::default(), &chosen] {
            let message = read(&table(last), options).err().expect(last).message;
            assert!(message.starts_with("line 5 is labelled"), "{last}: {message}");
        }
    }
    for (text, doubt) in [
        (table("Yhteensä,9.5,12"), Some("line 5 holds the sums")),
        (table(",9.51,12"), Some("line 5 holds the sums")),
        ("1,2\n3,4\n4,6".into(), Some("line 3 holds the sums")),
        (table("Average,3.2,4"), Some("line 5 is labelled \"Average\"")),
        (table("Subtotal,9.5,12\ns,7,8"), Some("line 5 is labelled \"Subtotal\"")),
        (table("Max,7,8\nSumatra,1,2"), None),
        ("1,0\n0,1\n1,1".into(), None),
    ] {
        let notes = read(&text, &Options::default()).unwrap().notes;
        let note = notes.iter().find(|note| note.contains("read as a sample"));
        assert_eq!(note.map(|note| &note[..doubt.map_or(0, str::len)]), doubt, "{text}");
    }
    let keep = Options { csv_keep_totals: true, ..Options::default() };
    assert_eq!(read(&table("Total,9.5,12"), &keep).unwrap().array.shape(), [4, 2]);
}

#[test]
fn a_column_may_spell_an_inputs_name_otherwise() {
    let names = |text, inputs: &[&str]| sheet(text)?.names(inputs, &Options::default());
    let found = names("Age\nAGE (?),Net income,town\n1,2,Age\n", &["age", "net_income", "debt"]).unwrap();
    let headers: Vec<&str> = found.taken.iter().map(|(_, header)| header.as_str()).collect();
    assert_eq!(headers, ["AGE (?)", "Net income"]);
    assert_eq!(found.unused, ["town"]);
    assert_eq!(names("x,y\n1,2", &["X", "x"]).unwrap().taken, [("x".into(), "x".into())]);
    for (text, inputs) in [("a b,A-B\n1,2", ["a_b", "c"]), ("a b,c\n1,2", ["a_b", "A_B"])] {
        assert!(names(text, &inputs).unwrap_err().message.contains("could"), "{text}");
    }
    let misspelt = Options { csv_columns: vec!["net_income".into()], ..Options::default() };
    let failure = parse("net income,b\n1,2", DType::Float64, &[0, 1], &misspelt).unwrap_err();
    assert!(failure.message.ends_with("but one is named \"net income\""), "{failure}");
}

#[test]
fn the_model_decides_whether_a_comma_splits() {
    let read = |text, shape| parse(text, DType::Float64, shape, &Options::default());
    assert_eq!(read("1,5\n2,5", &[0, 2]).unwrap(), doubles(&[2, 2], &[1.0, 5.0, 2.0, 5.0]));
    assert_eq!(read("1,5\n2,5", &[0, 1]).unwrap(), doubles(&[2, 1], &[1.5, 2.5]));
    assert_eq!(read("Week 12\n1,5\n2", &[0]).unwrap(), doubles(&[2], &[1.5, 2.0]));
    assert_eq!(read("1,2,3,4", &[0, 0, 2]).unwrap(), doubles(&[1, 2, 2], &[1.0, 2.0, 3.0, 4.0]));
    assert!(read("1,5", &[0]).unwrap_err().message.contains("--csv-delimiter"));
}

#[test]
fn options_settle_what_is_open() {
    let read = |text, options| parse(text, DType::Float64, &[0, 2], &options).unwrap();
    let comma = Options { csv_decimal: Some(Decimal::Comma), ..Options::default() };
    assert_eq!(read("1.234;2", comma), doubles(&[1, 2], &[1234.0, 2.0]));
    let header = Options { csv_header: Some(Header::Yes), ..Options::default() };
    assert_eq!(read("2020,2021\n1,2", header), doubles(&[1, 2], &[1.0, 2.0]));
    let columns = Options { csv_columns: vec!["b".into(), "2".into()], ..Options::default() };
    assert_eq!(read("id,a,b\n7,1,2", columns), doubles(&[1, 2], &[2.0, 1.0]));
}

#[test]
fn strings_keep_their_text() {
    let read = |text: &[u8]| parse(text, DType::String, &[0], &Options::default());
    let strings = read(b"x\n007\n\"a, \"\"b\"\"\"\nc, d").unwrap();
    assert_eq!(
        strings.values().collect::<Vec<_>>(),
        ["007", "a, \"b\"", "c, d"].map(|text| Scalar::Text(text.into()))
    );
    let header = Options { csv_header: Some(Header::Yes), ..Options::default() };
    assert!(parse("\"\"", DType::String, &[0], &header).unwrap_err().message.contains("no rows"));
    assert!(read(b"one\ntwo").unwrap_err().message.contains("--csv-header"));
    assert!(read(b"x\ncaf\xe9").unwrap_err().message.contains("line 2 is neither UTF-8"));
}

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16WithMark,
    Latin1,
}

/// One way to save a table.
#[derive(Debug)]
struct Habits {
    delimiter: &'static str,
    decimal_mark: &'static str,
    quote: &'static str,
    has_header: bool,
    /// Only above a header.
    has_title: bool,
    line_end: &'static str,
    encoding: Encoding,
}

#[derive(Debug)]
struct SavedRow {
    values: Vec<f64>,
    follows_blank_line: bool,
}

prop_compose! {
    fn any_habits()(
        (delimiter, decimal_mark) in
            select(&[(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), (" ", ".")]),
        quote in select(&["", "\""]),
        has_header in any::<bool>(),
        has_title in any::<bool>(),
        line_end in select(&["\n", "\r\n", "\r"]),
        encoding in
            select(&[Encoding::Utf8, Encoding::Utf8WithMark, Encoding::Utf16WithMark, Encoding::Latin1]),
    ) -> Habits {
        Habits { delimiter, decimal_mark, quote, has_header, has_title, line_end, encoding }
    }
}

fn any_rows() -> impl Strategy<Value = Vec<SavedRow>> {
    (1..6usize).prop_flat_map(|width| {
        // Odd quarters have two decimals, so no cell has two readings.
        let value = (-9999..9999).prop_map(|quarters: i32| f64::from(quarters | 1) / 4.0);
        let row = (vec(value, width), prop::bool::weighted(0.2))
            .prop_map(|(values, follows_blank_line)| SavedRow { values, follows_blank_line });
        vec(row, 1..6)
    })
}

fn save(rows: &[SavedRow], habits: &Habits) -> Vec<u8> {
    let Habits { delimiter, decimal_mark, quote, .. } = *habits;
    let line = |cells: Vec<String>| {
        cells.iter().map(|cell| format!("{quote}{cell}{quote}")).collect::<Vec<_>>().join(delimiter)
    };
    let mut lines = Vec::new();
    if habits.has_header {
        if habits.has_title {
            lines.push("Messwerte 2024".to_string());
        }
        lines.push(line((0..rows[0].values.len()).map(|column| format!("größe{column}")).collect()));
    }
    for row in rows {
        if row.follows_blank_line {
            lines.push(String::new());
        }
        lines.push(line(
            row.values.iter().map(|value| value.to_string().replace('.', decimal_mark)).collect(),
        ));
    }
    let text = lines.join(habits.line_end);
    match habits.encoding {
        Encoding::Utf8 => text.into(),
        Encoding::Utf8WithMark => format!("\u{feff}{text}").into(),
        Encoding::Utf16WithMark => {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
        Encoding::Latin1 => text.chars().map(|c| c as u8).collect(),
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_table_survives_any_mix_of_habits(rows in any_rows(), habits in any_habits()) {
        let width = rows[0].values.len();
        let values: Vec<f64> = rows.iter().flat_map(|row| row.values.clone()).collect();
        let array = parse(save(&rows, &habits), DType::Float64, &[0, width], &Options::default());
        prop_assert_eq!(array.map_err(|failure| failure.message), Ok(doubles(&[rows.len(), width], &values)));
    }
}
