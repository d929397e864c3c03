//! The format of changes. The client package is tested on the same cases.

use crate::rules::patch::Tree;

#[test]
fn a_change_has_the_documented_form_and_turns_the_old_view_into_the_new() {
    for line in include_str!("../../../tests/support/patches.jsonl").lines() {
        let [mut old, change, new]: [Tree; 3] = serde_json::from_str(line).unwrap();
        assert_eq!(old.diff(&new).as_ref(), Some(&change), "{line}");
        assert_eq!(new.diff(&new), None, "{line}");
        old.apply(&change).unwrap();
        assert_eq!(old, new, "{line}");
    }
}
