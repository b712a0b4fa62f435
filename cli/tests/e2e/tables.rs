//! Tables as spreadsheets save them.

use crate::support::{Ended, Scratch};

const COSTS: &str = "SELECT cost FROM logs JOIN t USING (service)";

fn joined(table: &str, query: &str) -> Ended {
    let scratch = Scratch::new();
    scratch.write("a.log", "{\"service\":\"cart\",\"Owner\":\"ann\"}\n{\"service\":\"pay\"}\n");
    scratch.write("t", table);
    scratch.run(&format!("lograil --no-follow a.log -o raw --table t=t --sql '{query}'"))
}

/// A table with these cells in its `cost` column.
fn costs(delimiter: char, [first, second]: [&str; 2]) -> String {
    format!("service{delimiter}cost\ncart{delimiter}\"{first}\"\npay{delimiter}\"{second}\"\n")
}

#[test]
fn a_title_above_the_header_is_skipped() {
    let titles = [
        "Costs for March\n",
        "Costs for March\n\n",
        "Costs for March,,,\r\n,,,\r\n",
        "Costs, March\n",
        "Service\nExported:,2026-03-31\n\n",
        "Service,all\n",
        "\"Costs; by service,\nfor March\"\n",
        "sep=,\nCosts\n",
    ];
    for title in titles {
        for delimiter in [",", ";", "\t"] {
            let table = format!("{title}service,cost,note\ncart,1,service\npay,2,\n").replace(',', delimiter);
            assert_eq!(joined(&table, COSTS).success(), "1\n2\n", "{table}");
        }
    }
    let query = "SELECT service FROM logs JOIN t ON t.\"the name\" = service";
    assert_eq!(joined("Watched, for now\n\nThe Name\npay\n", query).success(), "pay\n");
    joined("Costs\r\n\r\nservice,cost\r\n\r\ncart,1,2\r\n", COSTS).ends_with(64, "line 5 has a value in column 3");
    joined("Costs\nname,cost\ncart,1\n", COSTS).ends_with(64, "no row names a column that the join compares");
}

#[test]
fn a_column_is_found_in_any_letter_case_unless_a_name_is_exact() {
    let table = "Service,COST,owner,Größe\ncart,1,bob,3\npay,2,eve,4\n";
    for (query, expected) in [
        (COSTS, "1\n2\n"),
        ("SELECT t.cost, GRÖßE FROM logs JOIN t ON t.service = service", "1\t3\n2\t4\n"),
        ("SELECT cost FROM logs JOIN t ON service = Service", "1\n2\n"),
        ("SELECT cost FROM logs JOIN t ON Service = service", "1\n2\n"),
        ("SELECT sum(cost) FROM (SELECT * FROM logs JOIN t USING (service))", "3\n"),
        ("SELECT Owner, logs.Owner AS own FROM logs JOIN t USING (service)", "ann\tann\neve\t\n"),
        ("SELECT t.* EXCEPT (service, cost) FROM logs JOIN t USING (service)", "bob\t3\neve\t4\n"),
    ] {
        assert_eq!(joined(table, query).success(), expected, "{query}");
    }
    assert_eq!(joined("service,Cost,cost\ncart,1,2\n", COSTS).success(), "2\n");
    joined("service,Cost,COST\ncart,1,2\n", COSTS).ends_with(64, "cost may be Cost or COST");
}

#[test]
fn numbers_are_read_in_the_style_of_their_column() {
    for (cells, expected) in [
        (["1200,5", "7"], "1200.5\n7\n"),
        (["1,200.5", "1,200"], "1200.5\n1200\n"),
        (["1.200", "-1.200,5"], "1200\n-1200.5\n"),
        (["1,200", "0,5"], "1.200\n0.5\n"),
        (["1 200,5", "1\u{A0}200\u{202F}"], "1200.5\n1200\n"),
        (["1'200.5", "−1’200"], "1200.5\n-1200\n"),
        (["12,34,567.5", "1,20,000"], "1234567.5\n120000\n"),
        (["1.200.000", "1.200"], "1200000\n1200\n"),
        (["(1,200.5)", "7-"], "-1200.5\n-7\n"),
        (["$1,200.50", "($7.00)"], "1200.50\n-7.00\n"),
        (["1.200,50\u{A0}€", "-7 €"], "1200.50\n-7\n"),
        (["1200,5", "-"], "1200.5\n-\n"),
        (["1200,5", "n/a"], "1200.5\nn/a\n"),
    ] {
        for delimiter in [',', ';', '\t'] {
            assert_eq!(joined(&costs(delimiter, cells), COSTS).success(), expected, "{cells:?} {delimiter:?}");
        }
    }
    assert_eq!(joined("service;cost;rate\ncart;1,200;0,5\n", COSTS).success(), "1.200\n");
    assert_eq!(joined("service;cost;rate\ncart;1,200;1,000.5\n", COSTS).success(), "1200\n");
    assert_eq!(
        joined(&costs(',', ["1.200", "3"]), "SELECT sum(cost) FROM logs JOIN t USING (service)").success(),
        "4.2\n"
    );
}

#[test]
fn what_only_looks_like_a_number_is_kept_as_written() {
    for [first, second] in [
        ["192.168.100.200", "10.100.100.100"],
        ["1.200", "1.10"],
        ["1.200", "1.2.3"],
        ["01.02.2026", "1.2.2026"],
        ["80,443", "any"],
        ["1,2", "1,2,3"],
        ["$5", "€5"],
        ["007", "012 345"],
    ] {
        let table = format!("service;cost;rate\ncart;{first};0,5\npay;{second};1.200,5\n");
        assert_eq!(joined(&table, COSTS).success(), format!("{first}\n{second}\n"));
    }
}

#[test]
fn an_ambiguous_number_stops_a_query_that_uses_its_column() {
    for (table, message) in [
        (
            costs(',', ["7", "1,200"]),
            "line 3 has \"1,200\", which may have a thousands separator or decimals; write 1200",
        ),
        (costs(';', ["1.200", "7"]), "line 2 has \"1.200\""),
        ("Costs\n\nservice\tcost\trate\ncart\t1.200\t0,5\npay\t7\t1\n".to_owned(), "line 4 has \"1.200\""),
        (costs(',', ["22,80,443", "22"]), "a number or a list"),
        (costs(',', ["8080,8443", "22"]), "a number or a list"),
        (costs(';', ["1.5", "2,5"]), "line 3 has \"2,5\" below \"1.5\""),
    ] {
        joined(&table, COSTS).ends_with(64, message);
        assert_eq!(joined(&table, "SELECT count(*) FROM logs JOIN t USING (service)").success(), "2\n");
    }
}

#[test]
fn a_table_may_be_saved_in_another_way_while_it_is_in_use() {
    let scratch = Scratch::new();
    scratch.write("a.log", "n=1 service=cart\n");
    scratch.write("t", "service,cost\ncart,1.5\n");
    let running = scratch.start(&format!("lograil a.log -o raw --table t=t --sql '{COSTS}'"));
    running.shows("1.5\n");
    scratch.write("next", "Costs;\nSERVICE;Cost\ncart;1.200,5\n");
    scratch.shell("mv next t");
    scratch.append("a.log", "n=2 service=cart\n");
    running.shows("1.5\n1200.5\n");
    running.stop().success();
}
