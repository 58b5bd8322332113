//! A log that is long enough to be read through its map.

use super::*;

/// Our lines for the given seconds of a day.
fn lines(seconds: impl Iterator<Item = u32>) -> String {
    let line = |n: u32| {
        let time = format!("2026-03-10T{:02}:{:02}:{:02}.000000Z", n / 3600, n / 60 % 60, n % 60);
        format!(
            "- `{time}` m{n} <!-- {{\"id\":\"01900000-0000-7000-8000-{n:012}\",\"by\":\"dev\"}} -->\n"
        )
    };
    seconds.map(line).collect()
}

#[test]
fn the_newest_entries_are_found_wherever_a_merge_put_them() {
    let sandbox = Sandbox::new();
    let newest = || column(&sandbox.json(&["log", "--limit", "2"])["entries"], "/message");
    sandbox.write(PROGRESS, lines(3000..4000) + &lines(0..3000) + &lines(3999..4000));
    for _ in 0..2 {
        assert_eq!(newest(), ["m3998", "m3999"]);
    }
    assert!(messages(&sandbox).into_iter().eq((0..4000).map(|n| format!("m{n}"))));

    edit(&sandbox, PROGRESS, "m3998", "M3998");
    assert_eq!(newest(), ["M3998", "m3999"]);
    sandbox.write(PROGRESS, lines(9000..9001) + &sandbox.read(PROGRESS));
    assert_eq!(newest(), ["m3999", "m9000"]);
    sandbox.run(&["activity", "now"]).ok();
    assert_eq!(newest(), ["m9000", "now"]);
}

#[test]
fn a_long_hand_written_log_loses_no_entry_between_its_blocks() {
    let sandbox = Sandbox::new();
    let entry = |n: u32| {
        format!("### 2026-03-10 {:02}:{:02}:00\n📌 Saved\n**Step:** {n}\n\n", n / 180, n / 3 % 60)
    };
    sandbox.write(PROGRESS, (0..2000).map(entry).collect::<String>());
    assert!(messages(&sandbox).into_iter().eq((0..2000).map(|n| format!("📌 Saved\nStep: {n}"))));
}

#[test]
fn a_search_finds_text_however_it_is_written_in_any_block() {
    for (written, sought) in [
        ("Chose SQLite", "e sql"),
        ("a \\| b<br>c", "a | b\nc"),
        ("&#78;one", "none"),
        ("ÉTÉ", "été"),
        ("300 \u{212a}", "0 k"),
        ("分页", "分页"),
        ("**re**try", "retry"),
    ] {
        let sandbox = Sandbox::new();
        let line = format!("- 2026-03-09 10:00 {written}\n");
        sandbox.write(PROGRESS, lines(0..500) + &line + &lines(500..1000));
        let found = sandbox.json(&["log", "--grep", sought])["entries"].take();
        assert_eq!(column(&found, "/at"), ["2026-03-09T10:00:00Z"], "{sought}");
    }
}

#[test]
fn a_long_usage_log_is_added_up_across_its_blocks_and_names_a_bad_line() {
    let sandbox = Sandbox::new();
    let costs = |range| lines(range).replace("` m", "` m | 1,000 in | $0.25 | phase: ");
    let written =
        "### 2026-03-11\n**Cost:** $2\n- 2026-03-11 m | 1 in | $lots\n**Tokens:** 5 input\n";
    sandbox.write(TOKEN_USAGE, costs(0..3000) + written + &costs(2000..4000));
    let report =
        sandbox.run(&["--json", "cost", "report"]).fails(0, "token-usage.md:3003: `$lots`");
    let total = &report.json()["total"];
    assert_eq!(
        [&total["records"], &total["input_tokens"], &total["cost"]],
        [&json!(4001), &json!(4_000_005), &json!(1002.0)]
    );
    let late = sandbox.json(&[
        "cost",
        "report",
        "--since",
        "2026-03-10T01:00:00Z",
        "--until",
        "2026-03-11",
    ]);
    assert_eq!(late["total"]["records"], 400);
}
