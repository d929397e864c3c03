//! Mods, checked against a table, or by their acronyms if there is none.

use super::*;

const UNKNOWN: &str = "Invalid mods were selected for specified ruleset";
const CLASHING: &str = "Invalid combination of required mods";
const REQUIRED: &str = "Invalid required mods were selected";
const FREE: &str = "Invalid free mods were selected";
const BOTH: &str = "Invalid combination of required and allowed mods";

fn with_table(item: Item) -> Table {
    let mods = include_str!("../../../../../examples/mods.json").parse();
    let mut table = Table::open_with(mods.unwrap(), settings(), vec![item]).unwrap();
    table.call(2, Join(Password::default()));
    table
}

#[test]
fn an_item_is_refused_for_its_first_fault() {
    let mut table = with_table(item(10));
    for (item, reason, offenders) in [
        (modded(0, "4k EZ HR", "XX", false), UNKNOWN, "4K"),
        (modded(0, "EZ HR", "XX", false), UNKNOWN, "XX"),
        (modded(1, "HD", "", false), UNKNOWN, "HD"),
        (modded(0, "EZ HD HR AT", "", false), CLASHING, "HR,EZ"),
        (modded(3, "HD FL", "", false), CLASHING, "FL,HD"),
        (modded(0, "AT HD TD AS", "", false), REQUIRED, "AT,TD,AS"),
        (modded(0, "DT HD", "", true), REQUIRED, "HD"),
        (modded(2, "HD CL", "", false), REQUIRED, "CL"),
        (modded(0, "", "DT HD TD", false), FREE, "DT,TD"),
        (modded(0, "", "HD FL hd", false), FREE, "HD"),
        (modded(0, "HR HD", "FL EZ HD", false), BOTH, "EZ,HR"),
    ] {
        let refusal = table.refusal(1, add(item));
        assert_eq!(refusal, format!("{reason}: {offenders}"));
    }
    table.call(1, add(modded(0, "hd FL DT", "EZ HR", false)));
}

#[test]
fn an_items_mods_are_checked_by_their_acronyms() {
    let mut table = Table::of(1);
    for (item, reason, offenders) in [
        (modded(0, "HD dt hd DT", "", false), CLASHING, "HD,DT"),
        (modded(0, "at HD SV2", "", false), REQUIRED, "AT,SV2"),
        (modded(0, "HD DT HR", "", true), REQUIRED, "HD"),
        (modded(0, "", "HD NC cn", false), FREE, "NC,CN"),
        (modded(0, "HD HR", "hr FL", false), BOTH, "HR"),
    ] {
        let refusal = table.refusal(1, add(item));
        assert_eq!(refusal, format!("{reason}: {offenders}"));
    }
}

#[test]
fn a_member_takes_one_of_two_allowed_mods_that_clash() {
    let mut table = with_table(modded(0, "", "EZ HR HD", false));
    assert_eq!(
        table.refusal(2, ChangeMods(mods("EZ HD hr"))),
        "Incompatible mods were selected: EZ,hr"
    );
    assert_eq!(table.call(2, ChangeMods(mods("hr HD"))), "2 mods [hr HD]");
}

#[test]
fn under_freestyle_mods_must_be_free_in_the_members_own_ruleset() {
    let mut table = with_table(modded(0, "HR", "", true));
    assert_eq!(
        table.refusal(2, ChangeMods(mods("EZ HD 4K DT AT"))),
        "Incompatible mods were selected: EZ,4K,DT,AT"
    );
    table.call(2, ChangeMods(mods("HD FL")));
    assert_eq!(
        table.call(2, style(None, Some(2))),
        "2 mods [HD], 2 style [_ 2]"
    );
    table.call(2, style(None, Some(3)));
    assert_eq!(table.call(2, ChangeMods(mods("4K HD"))), "2 mods [4K HD]");
    assert_eq!(
        table.call(1, edit(1, modded(0, "", "HD", false))),
        "2 mods [HD], 2 style [_ _], #1 at 0"
    );
}

#[test]
fn a_newly_required_mod_takes_away_those_that_clash_with_it() {
    let mut table = with_table(modded(0, "", "", true));
    table.call(2, ChangeMods(mods("EZ HD")));
    assert_eq!(
        table.call(1, edit(1, modded(0, "HR", "", true))),
        "2 mods [HD], #1 at 0"
    );
}
