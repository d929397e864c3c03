//! Members' own mods, difficulties and rulesets.

use super::*;

fn freestyle(beatmap: i32) -> Item {
    with(item(beatmap), |it| {
        (it.freestyle, it.ruleset_id) = (true, 1)
    })
}

fn playing_on(item: Item) -> Table {
    let mut table = Table::of(2);
    table.call(1, edit(1, item));
    table
}

#[test]
fn a_style_needs_freestyle_and_must_suit_the_items_set() {
    let mut table = Table::of(1);
    assert_eq!(table.call(1, style(None, None)), "");
    assert_eq!(
        table.refusal(1, style(None, Some(4))),
        "Attempted to select an unsupported ruleset."
    );
    assert_eq!(
        table.refusal(1, style(Some(99), None)),
        "Current item does not allow free user styles."
    );

    let mut table = playing_on(freestyle(11));
    let unsupported = "Selected ruleset is not supported for the given beatmap.";
    for (beatmap, refusal) in [
        (Some(99), "Invalid beatmap selected."),
        (
            Some(21),
            "Selected beatmap is not from the same beatmap set.",
        ),
        (Some(11), unsupported),
        (None, unsupported),
    ] {
        assert_eq!(table.refusal(2, style(beatmap, Some(2))), refusal);
    }
    assert_eq!(table.call(2, style(Some(12), Some(2))), "2 style [12 2]");
    assert_eq!(table.call(2, style(Some(12), Some(2))), "");
    assert_eq!(table.call(2, style(None, None)), "2 style [_ _]");
}

#[test]
fn a_new_item_takes_only_what_no_longer_suits() {
    let mut table = playing_on(freestyle(10));
    table.call(2, style(Some(12), Some(3)));
    assert_eq!(table.call(1, edit(1, freestyle(11))), "#1 at 0");
    assert_eq!(
        table.call(1, edit(1, freestyle(20))),
        "2 style [_ 3], #1 at 0"
    );
    assert_eq!(
        table.call(1, edit(1, freestyle(21))),
        "2 style [_ _], #1 at 0"
    );
}

#[test]
fn leaving_freestyle_clears_styles_and_mods_that_are_not_allowed() {
    let mut table = playing_on(freestyle(10));
    table.everyone(ChangeMods(mods("HD FL")));
    table.call(2, style(Some(12), None));
    assert_eq!(
        table.call(1, edit(1, modded(0, "", "FL", false))),
        "2 mods [FL], 2 style [_ _], 1 mods [FL], #1 at 0"
    );
}

#[test]
fn a_member_picks_from_the_allowed_mods_in_any_case() {
    let mut table = playing_on(with(item(10), |it| it.allowed_mods = mods("HD FL")));
    assert_eq!(
        table.refusal(2, ChangeMods(mods("HD HR hd"))),
        "Incompatible mods were selected: HR,hd"
    );
    assert_eq!(table.call(2, ChangeMods(mods("fl HD"))), "2 mods [fl HD]");
    assert_eq!(table.call(2, ChangeMods(mods("fl HD"))), "");
    assert_eq!(table.call(2, ChangeMods(bulky_mod("HD", 1))), "2 mods [HD]");
    assert_eq!(table.call(2, ChangeMods(bulky_mod("HD", 2))), "2 mods [HD]");
    assert_eq!(
        table.refusal(2, ChangeMods(bulky_mod("HD", 1024))),
        "Mods and their settings can take at most 1024 bytes."
    );
}

#[test]
fn freestyle_allows_any_free_mod_that_is_not_required() {
    let mut table = playing_on(with(freestyle(10), |it| it.required_mods = mods("HR")));
    assert_eq!(
        table.refusal(2, ChangeMods(mods("HR HD DT AT"))),
        "Incompatible mods were selected: HR,DT,AT"
    );
    assert_eq!(table.call(2, ChangeMods(mods("HD 4K"))), "2 mods [HD 4K]");
}
