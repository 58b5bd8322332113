//! Claude Code's transcripts.

use serde_json::json;

use super::logs::*;

#[test]
fn a_later_import_corrects_a_reply_that_was_half_written() {
    in_both_modes(|sandbox| {
        let line = |output| with(reply(sandbox, "m1", 1_000, output), "requestId", "r1");
        let last = jsonl(&[line(300)]);
        let (start, end) = last.split_at(last.len() - 12);
        append(sandbox, "s1", &[line(4), line(4)]);
        append_text(sandbox, "s1", start);
        assert_eq!(sandbox.run(&["cost", "import"]).ok().stderr, "");
        assert_eq!(total(sandbox), [1, 1_000, 4, 2_040]);
        append_text(sandbox, "s1", end);
        assert_eq!(import(sandbox), [1, 1_000, 300, 5_000]);
    });
}

#[test]
fn a_reply_counts_once_however_many_lines_and_sessions_repeat_it() {
    in_both_modes(|sandbox| {
        let [m2, m3] = ["m2", "m3"].map(|id| reply(sandbox, id, 500, 50));
        append(sandbox, "s1", &[m2.clone(), m2.clone()]);
        append(sandbox, "s2", &[m2, m3]);
        let result = sandbox.json(&["cost", "import"]);
        assert_eq!((&result["imported"], &result["duplicates"]), (&json!(2), &json!(1)));
        assert_eq!(import(sandbox), [2, 1_000, 100, 3_000]);
        for by in ["day", "model", "phase", "lane", "user", "project"] {
            let rows: Vec<_> = rows(sandbox, &["--by", by]).into_iter().map(|row| row.1).collect();
            assert_eq!(rows, [[2, 1_000, 100, 3_000]], "{by}");
        }
    });
}

#[test]
fn a_subagent_counts_once_though_its_parent_repeats_and_sums_it() {
    in_both_modes(|sandbox| {
        let side = with(reply(sandbox, "a1", 2_000, 200), "isSidechain", true);
        let summary = json!({"type": "user", "message": {"role": "user", "content": "Done"},
            "toolUseResult": {"usage": {"input_tokens": 2_000, "output_tokens": 200}}});
        let progress =
            json!({"type": "progress", "cwd": sandbox.project, "data": {"message": side}});
        append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 100), progress, summary]);
        assert_eq!(import(sandbox), [2, 3_000, 300, 9_000]);
        append(sandbox, "s1/subagents/agent-a", &[side]);
        assert_eq!(import(sandbox), [2, 3_000, 300, 9_000]);
        append(sandbox, "s1/subagents/deeper/agent-b", &[reply(sandbox, "b1", 500, 0)]);
        assert_eq!(import(sandbox), [3, 3_500, 300, 10_000]);
    });
}

#[test]
fn cache_writes_have_two_prices() {
    in_both_modes(|sandbox| {
        let write = |id| {
            with(reply(sandbox, id, 0, 0), "message/usage/cache_creation_input_tokens", 100_000)
        };
        let lives =
            json!({"ephemeral_5m_input_tokens": 20_000, "ephemeral_1h_input_tokens": 80_000});
        append(sandbox, "s1", &[with(write("m1"), "message/usage/cache_creation", lives)]);
        assert_eq!(import(sandbox)[3], 370_000);
        append(sandbox, "s1", &[write("m2")]);
        assert_eq!(import(sandbox)[3], 620_000);
        let total = &sandbox.json(&["cost", "report"])["total"];
        assert_eq!(
            [&total["cache_write_5m_tokens"], &total["cache_write_1h_tokens"]],
            [120_000, 80_000]
        );
    });
}

#[test]
fn an_unknown_model_is_unpriced_until_it_gets_a_price() {
    in_both_modes(|sandbox| {
        let nova = with(reply(sandbox, "m2", 9_000, 900), "message/model", "nova-9");
        let lines = [reply(sandbox, "m1", 1_000, 300), nova].map(|line| with(line, "costUSD", 0));
        append(sandbox, "s1", &lines);
        assert_eq!(import(sandbox), [2, 10_000, 1_200, 5_000]);
        let text = sandbox.run(&["cost", "report"]).ok().stdout;
        assert!(text.contains("The total is incomplete. Unpriced: nova-9"), "{text}");
        let csv = sandbox.run(&["cost", "report", "--csv"]).ok().stdout;
        assert!(csv.contains("unpriced"), "{csv}");

        let free = "cost record --model nova-9 --input-tokens 1 --output-tokens 1 --cost 0";
        sandbox.json(&free.split(' ').collect::<Vec<_>>());
        assert_eq!(sandbox.json(&["cost", "report"])["total"]["unpriced_records"], 1);
        sandbox.write(".autopilot/config.yaml", "prices:\n  nova-9: { input: 1, output: 10 }\n");
        assert_eq!(total(sandbox), [3, 10_001, 1_201, 23_000]);
    });
}

#[test]
fn days_follow_the_callers_time_zone() {
    in_both_modes(|sandbox| {
        let at = |id, input, time: &str| with(reply(sandbox, id, input, 0), "timestamp", time);
        let lines = [
            at("m1", 500_000, "2026-03-10T03:30:00Z"),
            at("m2", 1_000_000, "2026-03-10T07:00:00Z"),
        ];
        append(sandbox, "s1", &lines);
        import(sandbox);
        let days = |zone, more: &[&str]| {
            let rows = rows(&sandbox.with_env("TZ", zone), &[&["--by", "day"], more].concat());
            rows.iter()
                .map(|(day, sums)| format!("{day} ${}", sums[3] / 1_000_000))
                .collect::<Vec<_>>()
        };
        assert_eq!(days("America/Denver", &[]), ["2026-03-09 $1", "2026-03-10 $2"]);
        assert_eq!(days("America/Denver", &["--since", "2026-03-10"]), ["2026-03-10 $2"]);
        assert_eq!(days("Asia/Kolkata", &[]), ["2026-03-10 $3"]);
    });
}

#[test]
fn history_outlives_its_transcript() {
    in_both_modes(|sandbox| {
        let lines = [reply(sandbox, "m1", 1_000, 300)];
        let path = append(sandbox, "s1", &lines);
        assert_eq!(import(sandbox)[3], 5_000);
        std::fs::remove_file(path).unwrap();
        assert_eq!(import(sandbox)[3], 5_000);
        append(sandbox, "restored", &lines);
        assert_eq!(import(sandbox)[3], 5_000);
    });
}

#[test]
fn built_in_prices_give_a_mixed_session_to_the_micro_dollar() {
    in_both_modes(|sandbox| {
        let line = |id, model, usage| json!({"type": "assistant", "message": {"id": id, "model": model, "usage": usage}});
        let sonnet = |output| {
            let usage = json!({"input_tokens": 10, "output_tokens": output,
                "cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 3_000,
                "cache_creation": {"ephemeral_5m_input_tokens": 1_000, "ephemeral_1h_input_tokens": 2_000}});
            line("msg_a", "claude-sonnet-4-5", usage)
        };
        let notice = line("msg_x", "<synthetic>", json!({"input_tokens": 0, "output_tokens": 0}));
        let usage = json!({"input_tokens": 500, "output_tokens": 200, "cache_creation_input_tokens": 4_000});
        let haiku = with(line("msg_b", "claude-haiku-4-5", usage), "isSidechain", true);
        let main = append(sandbox, "s1", &[sonnet(2), sonnet(400), notice]);
        append(sandbox, "s1/subagents/agent-b", &[haiku]);
        sandbox.json(&["cost", "import", main.to_str().unwrap()]);
        assert_eq!(total(sandbox), [2, 510, 600, 34_280]);
    });
}

#[test]
fn fast_mode_and_long_prompts_are_priced_for_each_request() {
    let sandbox = &machine();
    let on = |model: &str, id, input| with(reply(sandbox, id, input, 0), "message/model", model);
    let lines = [
        with(on("claude-opus-5", "m1", 1_000), "message/usage/speed", "fast"),
        on("claude-sonnet-4-5", "m2", 150_000),
        on("claude-sonnet-4-5", "m3", 150_000),
        on("claude-sonnet-4-5", "m4", 250_000),
    ];
    append(sandbox, "s1", &lines);
    import(sandbox);
    assert_eq!(
        rows(sandbox, &[]),
        [
            ("claude-opus-5-fast".into(), [1, 1_000, 0, 10_000]),
            ("claude-sonnet-4-5".into(), [3, 550_000, 0, 2_400_000])
        ]
    );
}

#[test]
fn a_self_reported_cost_is_not_added_to_the_captured_one() {
    in_both_modes(|sandbox| {
        let record = "cost record --model test-model --input-tokens 900 --output-tokens 300";
        sandbox.json(&record.split(' ').collect::<Vec<_>>());
        assert_eq!(total(sandbox), [1, 900, 300, 4_800]);
        let now = jiff::Timestamp::now().to_string();
        append(sandbox, "s1", &[with(reply(sandbox, "m1", 1_000, 300), "timestamp", now)]);
        assert_eq!(import(sandbox), [1, 1_000, 300, 5_000]);
        assert_eq!(sums(&sandbox.json(&["cost", "report"])["covered"]), [1, 900, 300, 4_800]);
    });
}
