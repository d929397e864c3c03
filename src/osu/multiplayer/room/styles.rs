//! Each member's own mods and, under freestyle, their own difficulty and ruleset.

use super::{
    Effects, Member, Outcome, Room,
    items::{Entry, check_ruleset, is_playable},
    mods::{acronyms, divide, refuse_any},
};
use crate::osu::{
    ModTable,
    multiplayer::{
        command::Style,
        limits,
        refusal::Refusal,
        types::{Event, Item},
    },
    pacing::wire_size,
    wire::ApiMod,
};

const NO_CURRENT_ITEM: Refusal = Refusal::Unexpected("the room has no current item");

impl Style {
    fn is_from_set_of(&self, current: &Entry) -> bool {
        let beatmap = self.beatmap.as_ref();
        beatmap.is_none_or(|beatmap| beatmap.set_id == current.beatmap.set_id)
    }

    fn is_playable(&self, current: &Entry) -> bool {
        let beatmap = self.beatmap.as_ref().unwrap_or(&current.beatmap);
        let ruleset = self.ruleset_id;
        ruleset.is_none_or(|ruleset| is_playable(beatmap, ruleset))
    }
}

impl Member {
    fn has(&self, style: &Style) -> bool {
        (self.user.beatmap_id, self.user.ruleset_id) == (style.beatmap_id, style.ruleset_id)
    }

    /// As much of the member's style as suits a new current item.
    fn style_for(&self, current: &Entry) -> Style {
        if !current.item.freestyle {
            return Style::default();
        }
        let mut style = Style {
            beatmap_id: self.user.beatmap_id,
            ruleset_id: self.user.ruleset_id,
            beatmap: self.beatmap.clone(),
        };
        if !style.is_from_set_of(current) {
            (style.beatmap_id, style.beatmap) = (None, None);
        }
        if !style.is_playable(current) {
            style.ruleset_id = None;
        }
        style
    }

    fn set_style(&mut self, style: Style, effects: &mut Effects) {
        self.user.beatmap_id = style.beatmap_id;
        self.user.ruleset_id = style.ruleset_id;
        self.beatmap = style.beatmap;
        effects.announce(Event::UserStyleChanged {
            user_id: self.user.user_id,
            beatmap_id: style.beatmap_id,
            ruleset_id: style.ruleset_id,
        });
    }

    /// The mods that the member may keep in a ruleset of their own, or else in the item's.
    fn mods_for(&self, ruleset: Option<i32>, item: &Item, table: &ModTable) -> Vec<ApiMod> {
        divide(&self.user.mods, ruleset, item, table).0
    }

    fn set_mods(&mut self, mods: Vec<ApiMod>, effects: &mut Effects) {
        if self.user.mods != mods {
            self.user.mods.clone_from(&mods);
            effects.announce(Event::UserModsChanged(self.user.user_id, mods));
        }
    }
}

impl Room {
    pub(super) fn change_style(&mut self, caller: i32, style: Style) -> Outcome {
        if self.member(caller)?.has(&style) {
            return Ok(());
        }
        let current = self.current().ok_or(NO_CURRENT_ITEM)?;
        style.ruleset_id.map_or(Ok(()), check_ruleset)?;
        // Without freestyle nobody has a style, so any change is a choice of one.
        Refusal::NotFreestyle.when(!current.item.freestyle)?;
        Refusal::UnknownStyleBeatmap.when(style.beatmap_id.is_some() && style.beatmap.is_none())?;
        Refusal::StyleFromOtherSet.when(!style.is_from_set_of(current))?;
        Refusal::StyleRulesetMismatch.when(!style.is_playable(current))?;
        let mods = self
            .member(caller)?
            .mods_for(style.ruleset_id, &current.item, &self.mods);
        let (member, effects) = self.member_mut(caller)?;
        member.set_mods(mods, effects);
        member.set_style(style, effects);
        Ok(())
    }

    pub(super) fn change_mods(&mut self, caller: i32, mods: Vec<ApiMod>) -> Outcome {
        Refusal::ModsTooLarge.when(wire_size(&mods) > limits::MEMBER_MODS_BYTES)?;
        let item = &self.current().ok_or(NO_CURRENT_ITEM)?.item;
        let ruleset = self.member(caller)?.user.ruleset_id;
        let (_, invalid) = divide(&mods, ruleset, item, &self.mods);
        refuse_any(acronyms(&invalid), Refusal::IncompatibleMods)?;
        let (member, effects) = self.member_mut(caller)?;
        member.set_mods(mods, effects);
        Ok(())
    }

    /// Takes from members whatever the current item does not allow.
    pub(super) fn revalidate_choices(&mut self) {
        let Some(current) = self.current().cloned() else {
            return;
        };
        for member in &mut self.members {
            let style = member.style_for(&current);
            if !member.has(&style) {
                let mods = member.mods_for(style.ruleset_id, &current.item, &self.mods);
                member.set_mods(mods, &mut self.effects);
                member.set_style(style, &mut self.effects);
            }
        }
        for member in &mut self.members {
            let mods = member.mods_for(member.user.ruleset_id, &current.item, &self.mods);
            member.set_mods(mods, &mut self.effects);
        }
    }
}
