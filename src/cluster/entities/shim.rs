//! What entities use of the rest of the cluster.

use std::sync::Arc;

use redis::{Cmd, FromRedisValue};

use super::{ClusterEntities, EntityMail};
use crate::backplane::Unavailable;
use crate::cluster::Cluster;
use crate::cluster::format::Message;
use crate::rules::ids::NodeId;

impl ClusterEntities {
    fn cluster(&self) -> Arc<Cluster> {
        self.cluster
            .upgrade()
            .expect("the cluster outlives its tasks")
    }

    pub(super) fn query<T: FromRedisValue + Send + 'static>(
        &self,
        command: Cmd,
    ) -> impl Future<Output = Result<T, Unavailable>> + use<T> {
        self.cluster().link.query(command)
    }

    pub(super) async fn scan(
        &self,
        key: &str,
        visit: impl AsyncFnMut(Vec<u64>) -> Result<(), Unavailable>,
    ) -> Result<(), Unavailable> {
        self.cluster().scan("SSCAN", key, visit).await
    }

    pub(super) fn key(&self, kind: &str, id: impl std::fmt::Display) -> String {
        self.cluster().names.key(&format!("{kind}:{id}"))
    }

    /// Sends now. The future resolves once Redis has the mail, or it is known to be lost.
    pub(super) fn send_mail(&self, to: NodeId, mail: EntityMail) -> impl Future + Send + use<> {
        let cluster = self.cluster();
        self.query::<()>(cluster.publish_command(&cluster.names.node(to), Message::Entity(mail)))
    }

    pub(super) fn announce(&self, mail: EntityMail) {
        self.cluster().announce(Message::Entity(mail));
    }

    pub(super) fn me(&self) -> NodeId {
        self.cluster().me.get()
    }

    pub(super) fn is_serving(&self) -> bool {
        self.cluster().lease.is_serving()
    }

    pub(super) fn may_deliver(&self) -> bool {
        self.cluster().lease.may_deliver()
    }

    pub(super) fn is_full(&self) -> bool {
        self.cluster().admission.is_redis_full()
    }

    pub(super) fn is_dead(&self, node: NodeId) -> bool {
        self.cluster().is_dead(node)
    }

    pub(super) async fn is_gone(&self, node: NodeId) -> bool {
        let cluster = self.cluster();
        let is_listed = cluster.nodes.read().live.contains(&node);
        !is_listed && (cluster.leased_nodes().await).is_ok_and(|live| !live.contains(&node))
    }
}
