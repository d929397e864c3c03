//! A named entity through a cluster's faults.

use crate::room::*;
use crate::{Nodes, seconds};

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_named_entity_starts_afresh_elsewhere_when_its_node_dies() {
    let nodes = Nodes::three().await;
    open(nodes.home(), &nodes.log, ROOM, "first").await.unwrap();
    let mut member = seated(nodes.other(), "1").await;
    nodes.cluster().kill(nodes.home()).await;

    let name = open(nodes.third(), &nodes.log, ROOM, "second").await;
    assert_eq!(name.unwrap(), "second");
    assert_eq!(heard(&mut member).await, ["lost"]);
    ask(&mut member, Command::Sit).await.unwrap();
    assert_eq!(ask(&mut member, Command::Who).await.unwrap(), "1");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_named_entity_is_not_started_twice_while_its_node_is_briefly_away() {
    let nodes = Nodes::three().await;
    open(nodes.home(), &nodes.log, ROOM, "first").await.unwrap();
    nodes.cluster().cut_link(nodes.home());

    let (name, ()) = tokio::join!(open(nodes.other(), &nodes.log, ROOM, "second"), async {
        nodes.home().advance(seconds(1)).await;
        nodes.cluster().restore_link(nodes.home());
    });
    assert_eq!(name.unwrap(), "first");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_was_cut_off_serves_no_command_and_ends_its_entity() {
    let nodes = Nodes::three().await;
    open(nodes.home(), &nodes.log, ROOM, "first").await.unwrap();
    nodes.cluster().cut_link(nodes.home());
    let name = open(nodes.other(), &nodes.log, ROOM, "second").await;
    assert_eq!(name.unwrap(), "second");
    open(nodes.home(), &nodes.log, ROOM, "").await.unwrap_err();

    nodes.cluster().restore_link(nodes.home());
    nodes.home().advance(seconds(5)).await;
    assert_eq!(nodes.log().await, ["ended: ClusterLost"]);
    let name = open(nodes.home(), &nodes.log, ROOM, "third").await;
    assert_eq!(name.unwrap(), "second");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_claim_survives_the_loss_of_redis_data() {
    let nodes = Nodes::three().await;
    open(nodes.home(), &nodes.log, ROOM, "first").await.unwrap();
    nodes.cluster().restart_redis();
    nodes.home().advance(seconds(10)).await;

    // Only the claim shows that the entity exists while its node does not listen.
    nodes.cluster().cut_link(nodes.home());
    let (name, ()) = tokio::join!(open(nodes.other(), &nodes.log, ROOM, "second"), async {
        nodes.home().advance(seconds(1)).await;
        nodes.cluster().restore_link(nodes.home());
    });
    assert_eq!(name.unwrap(), "first");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_id_is_free_after_its_entity_ended_while_the_link_was_down() {
    let nodes = Nodes::three().await;
    let member = seated(nodes.home(), "1").await;
    nodes.cluster().cut_link(nodes.home());
    drop(member);
    nodes.home().advance(seconds(1)).await;
    nodes.cluster().restore_link(nodes.home());

    let name = open(nodes.other(), &nodes.log, ROOM, "second").await;
    assert_eq!(name.unwrap(), "second");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_entity_that_ends_during_a_cut_leaves_no_key() {
    for delay in 0..12 {
        let nodes = Nodes::three().await;
        let member = seated(nodes.home(), "1").await;
        tokio::join!(member.close(), async {
            tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
            nodes.cluster().cut_link(nodes.home());
        });
        nodes.cluster().restore_link(nodes.home());
        nodes.home().advance(seconds(5)).await;

        let keys = nodes.cluster().lasting_keys();
        assert!(keys.iter().all(|it| !it.contains(":entit")), "{keys:?}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_entity_that_was_given_up_ends_even_if_redis_has_forgotten_that() {
    let nodes = Nodes::three().await;
    open(nodes.home(), &nodes.log, ROOM, "first").await.unwrap();
    let mut member = seated(nodes.other(), "1").await;
    nodes.cluster().cut_link(nodes.home());
    nodes.home().advance(seconds(9)).await;
    assert_eq!(heard(&mut member).await, ["lost"]);

    nodes.cluster().restart_redis();
    nodes.cluster().restore_link(nodes.home());
    nodes.home().advance(seconds(2)).await;
    assert_eq!(nodes.log().await, ["ended: ClusterLost"]);
}
