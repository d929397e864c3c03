//! Mods, checked against a table.

use super::*;

fn with_table(item: Item) -> Table {
    let mods = include_str!("../../../../../examples/mods.json").parse();
    let mut table = Table::open_with(mods.unwrap(), settings(), vec![item]).unwrap();
    table.call(2, Join(Password::default()));
    table
}

#[test]
fn an_item_is_refused_for_its_first_fault() {
    let unknown = "Invalid mods were selected for specified ruleset";
    let clashing = "Invalid combination of required mods";
    let required = "Invalid required mods were selected";
    let free = "Invalid free mods were selected";
    let both = "Invalid combination of required and allowed mods";
    let mut table = with_table(item(10));
    for (item, reason, offenders) in [
        (modded(0, "4k EZ HR", "XX", false), unknown, "4K"),
        (modded(0, "EZ HR", "XX", false), unknown, "XX"),
        (modded(1, "HD", "", false), unknown, "HD"),
        (modded(0, "EZ HD HR AT", "", false), clashing, "HR,EZ"),
        (modded(3, "HD FL", "", false), clashing, "FL,HD"),
        (modded(0, "AT HD TD AS", "", false), required, "AT,TD,AS"),
        (modded(0, "DT HD", "", true), required, "HD"),
        (modded(2, "HD CL", "", false), required, "CL"),
        (modded(0, "", "DT HD TD", false), free, "DT,TD"),
        (modded(0, "", "HD FL hd", false), free, "HD"),
        (modded(0, "HR HD", "FL EZ HD", false), both, "EZ,HR"),
    ] {
        let refusal = table.refusal(1, add(item));
        assert_eq!(refusal, format!("{reason}: {offenders}"));
    }
    table.call(1, add(modded(0, "hd FL DT", "EZ HR", false)));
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
