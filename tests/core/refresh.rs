//! What hub code sees of a refreshed token.

use serde_json::Value;

use crate::probe::*;

#[tokio::test(flavor = "local", start_paused = true)]
async fn hub_code_reads_the_claims_of_the_latest_token() {
    let (server, trace) = start_with(|it| it.transport.stateful_reconnect = true).await;
    let mut device = server.login(USER).with_stateful_reconnect();
    let mut client = device.join("a").await;

    // More tokens than a connection keeps at once.
    for level in 1..300_u64 {
        let claims = serde_json::json!({ "level": level, "exp": 4_000_000_000 + level });
        device = device.with_new_token(claims);
        device.resume(&mut client).await.unwrap();
        client.expect_open().await;
        assert_eq!(
            client.call("Claim", ("level",)).await,
            Ok(Value::from(level))
        );
    }
    assert_eq!(trace.take(), ["/a connected"]);
}
