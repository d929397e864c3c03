//! Which mods an item and a member may have.

use super::Outcome;
use crate::osu::{
    mod_table::{ModTable, ModUse, is_listed},
    multiplayer::{refusal::Refusal, types::Item},
    wire::ApiMod,
};

/// Checks an item's mods, and puts their acronyms in upper case.
pub(super) fn check_item(item: &mut Item, table: &ModTable) -> Outcome {
    for each in item.required_mods.iter_mut().chain(&mut item.allowed_mods) {
        each.acronym.make_ascii_uppercase();
    }
    let (required, allowed) = (acronyms(&item.required_mods), acronyms(&item.allowed_mods));
    let ruleset = item.ruleset_id;
    let unfit = |mods, usage| failing(mods, |it| table.permits(ruleset, it, usage));

    for mods in [&required, &allowed] {
        let unknown = failing(mods, |it| table.has(ruleset, it));
        refuse_any(unknown, Refusal::ModsNotInRuleset)?;
    }
    let clashing = conflicts(&required, ruleset, table);
    refuse_any(clashing, Refusal::ClashingRequiredMods)?;
    let usage = if item.freestyle {
        ModUse::RequiredInFreestyle
    } else {
        ModUse::Required
    };
    refuse_any(unfit(&required, usage), Refusal::BadRequiredMods)?;
    refuse_any(unfit(&allowed, ModUse::Free), Refusal::BadFreeMods)?;
    // Allowed mods may clash, but osu-web lets nobody play an item that repeats one.
    refuse_any(repeats(&allowed), Refusal::BadFreeMods)?;
    allowed.iter().try_for_each(|&one| {
        let together = [&required[..], &[one]].concat();
        let clashing = conflicts(&together, ruleset, table);
        refuse_any(clashing, Refusal::RequiredAndAllowedMods)
    })
}

/// Divides a member's mods into those that they may have and the others. `ruleset` is the member's
/// own, if they have chosen one.
pub(super) fn divide(
    mods: &[ApiMod],
    ruleset: Option<i32>,
    item: &Item,
    table: &ModTable,
) -> (Vec<ApiMod>, Vec<ApiMod>) {
    let ruleset = ruleset.unwrap_or(item.ruleset_id);
    let (required, allowed) = (acronyms(&item.required_mods), acronyms(&item.allowed_mods));
    let is_offered = |it: &str| {
        if item.freestyle {
            table.permits(ruleset, it, ModUse::Free)
        } else {
            is_listed(it, &allowed)
        }
    };
    let mut together = acronyms(mods);
    together.retain(|it| is_offered(it));
    together.extend(&required);

    let (mut valid, mut invalid) = (Vec::new(), Vec::new());
    for each in mods {
        let it = each.acronym.as_str();
        let is_repeat = is_listed(it, &required) || is_listed(it, &acronyms(&valid));
        let clashes = together.iter().any(|other| table.clash(ruleset, it, other));
        if is_offered(it) && !is_repeat && !clashes {
            valid.push(each.clone());
        } else {
            invalid.push(each.clone());
        }
    }
    (valid, invalid)
}

/// The repeats in a list or, if it has none, the entries that clash with each entry in turn.
fn conflicts<'a>(mods: &[&'a str], ruleset: i32, table: &ModTable) -> Vec<&'a str> {
    let mut found = repeats(mods);
    if found.is_empty() {
        for one in mods {
            found.extend(failing(mods, |other| !table.clash(ruleset, one, other)));
        }
    }
    found
}

fn repeats<'a>(mods: &[&'a str]) -> Vec<&'a str> {
    let repeated = (0..mods.len()).filter(|&index| is_listed(mods[index], &mods[..index]));
    repeated.map(|index| mods[index]).collect()
}

fn failing<'a>(mods: &[&'a str], test: impl Fn(&str) -> bool) -> Vec<&'a str> {
    mods.iter().copied().filter(|it| !test(it)).collect()
}

pub(super) fn acronyms(mods: &[ApiMod]) -> Vec<&str> {
    mods.iter().map(|it| it.acronym.as_str()).collect()
}

pub(super) fn refuse_any(offenders: Vec<&str>, refusal: fn(String) -> Refusal) -> Outcome {
    refusal(offenders.join(",")).when(!offenders.is_empty())
}
