//! Puts a question to a client on another node.

use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::Rpc;
use crate::backplane::Request;
use crate::delivery::groups::GroupKey;
use crate::delivery::question::{Answer, InvokeError, Question};
use crate::rules::ids::NodeId;

impl Rpc {
    pub async fn ask_member(self: &Arc<Self>, group: GroupKey, question: Question) -> Answer {
        let patience = question.timeout;
        let asking = async {
            let node = self.node_with_member(&group).await?;
            let request = Request::AskMember { group, question };
            // The deadline below began earlier, so it is the one that passes.
            let answer = self.request_within::<Answer>(node, request, patience.saturating_mul(2));
            answer.await.map_err(|_| InvokeError::Unavailable)?
        };
        let answer = timeout(patience, asking).await;
        answer.unwrap_or(Err(InvokeError::TimedOut))
    }

    /// The first node to say that it has a member, so that a node which hangs delays nobody else.
    async fn node_with_member(self: &Arc<Self>, group: &GroupKey) -> Result<NodeId, InvokeError> {
        let count = |node| {
            let count = self.request::<usize>(node, Request::Count(group.clone()));
            count.map(move |count| (node, count))
        };
        let mut counts =
            FuturesUnordered::from_iter(self.leased_nodes().await.into_iter().map(count));
        let mut failure = InvokeError::Offline;
        while let Some((node, count)) = counts.next().await {
            match count {
                Ok(1..) => return Ok(node),
                Ok(0) => {}
                Err(_) => failure = InvokeError::Unavailable,
            }
        }
        Err(failure)
    }
}
