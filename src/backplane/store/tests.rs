use std::fs;
use std::sync::mpsc::{Sender, channel};

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};
use tempfile::tempdir;

use super::database::FILE;
use super::*;
use crate::backplane::{Nodes, SingleNode};
use crate::config::Config;
use crate::environment::Environment;

fn insert(connection: &Connection, subject: &str) -> rusqlite::Result<usize> {
    connection.execute("INSERT INTO denials (subject) VALUES (?)", [subject])
}

async fn subjects(store: &Store) -> Result<Option<String>, StoreError> {
    let all = "SELECT group_concat(subject) FROM (SELECT subject FROM denials ORDER BY change)";
    let read = store.read(move |connection| connection.query_row(all, [], |row| row.get(0)));
    read.await
}

/// Keeps the store's thread busy until the result is dropped, so that calls queue up.
fn stall(store: &Store) -> Sender<()> {
    let ((began, has_begun), (release, released)) = (channel(), channel());
    drop(store.write(move |_| Ok((began.send(()), released.recv()))));
    has_begun.recv().unwrap();
    release
}

#[tokio::test]
async fn the_first_write_creates_the_file_and_a_later_store_reads_it() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("a/b");
    let store = Store::in_folder(&folder).unwrap();
    assert_eq!(subjects(&store).await.unwrap(), None);
    assert!(!parent.path().join("a").exists());

    store.write(|it| insert(it, "a")).await.unwrap();
    let later = Store::in_folder(&folder).unwrap();
    assert_eq!(subjects(&later).await.unwrap().unwrap(), "a");
}

#[tokio::test(flavor = "local")]
async fn an_exit_waits_for_the_queued_writes() {
    let folder = tempdir().unwrap();
    let store = Store::in_folder(folder.path()).unwrap();
    let env = Arc::new(Environment::new(Config::default()));
    let node = SingleNode::new(&env, store.clone());
    let stalled = stall(&store);
    let written = store.write(|it| insert(it, "a"));
    let mut exit = node.exit();
    assert!((&mut exit).now_or_never().is_none());

    drop(stalled);
    exit.await;
    assert!(matches!(written.now_or_never(), Some(Ok(1))));
}

#[tokio::test]
async fn queued_writes_keep_their_order_and_fail_alone() {
    let folder = tempdir().unwrap();
    let store = Store::in_folder(folder.path()).unwrap();
    let stalled = stall(&store);
    drop(store.write(|it| insert(it, "a")));
    let failing = store.write(|it| insert(it, "undone").and(insert(it, "a")));
    let panicking = store.write::<(), _>(|it| panic!("after {:?}", insert(it, "undone too")));
    let last = store.write(|it| insert(it, "b"));
    drop(stalled);

    last.await.unwrap();
    assert!(failing.await.unwrap_err().cause.contains("UNIQUE"));
    assert!(panicking.await.unwrap_err().cause.contains("panicked"));
    assert_eq!(subjects(&store).await.unwrap().unwrap(), "a,b");
}

#[tokio::test]
async fn a_full_disk_loses_no_write_that_was_answered() {
    let folder = tempdir().unwrap();
    let store = Store::in_folder(folder.path()).unwrap();
    let limited = store.write(|it| it.pragma_update(None, "max_page_count", 100));
    limited.await.unwrap();
    store.write(|it| insert(it, "a")).await.unwrap();

    let stalled = stall(&store);
    let names = ["b".to_owned(), "x".repeat(1 << 20), "c".to_owned()];
    let writes = names.map(|name| store.write(move |it| insert(it, &name).and(Ok(name))));
    drop(stalled);
    let outcomes = join_all(writes).await;

    assert!(outcomes[1].as_ref().unwrap_err().cause.contains("full"));
    let answered = outcomes.into_iter().flatten();
    let answered = answered.fold("a".to_owned(), |all, name| all + "," + &name);
    assert_eq!(subjects(&store).await.unwrap(), Some(answered));
}

#[tokio::test]
async fn two_processes_may_create_and_write_one_file_at_once() {
    for _ in 0..10 {
        let folder = tempdir().unwrap();
        let stores = [(); 2].map(|()| Store::in_folder(folder.path()).unwrap());
        let writes = (0..20).map(|n| stores[n % 2].write(move |it| insert(it, &n.to_string())));
        try_join_all(writes).await.unwrap();
        let all = subjects(&stores[0]).await.unwrap().unwrap();
        assert_eq!(all.split(',').count(), 20);
    }
}

#[tokio::test]
async fn an_error_names_the_folder_and_the_cause_and_the_store_recovers() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("data");
    fs::write(&folder, "in the way").unwrap();
    let store = Store::in_folder(&folder).unwrap();
    let error = store.write(|it| insert(it, "a")).await.unwrap_err();
    let expected = format!("cannot write to the data folder {}", folder.display());
    assert!(error.to_string().starts_with(&expected), "{error}");
    assert!(error.cause.contains("exists"), "{error}");

    fs::remove_file(&folder).unwrap();
    store.write(|it| insert(it, "a")).await.unwrap();
}

#[tokio::test]
async fn a_file_of_a_newer_release_is_refused() {
    let folder = tempdir().unwrap();
    let newer = Connection::open(folder.path().join(FILE)).unwrap();
    newer.pragma_update(None, "user_version", 1000).unwrap();
    let store = Store::in_folder(folder.path()).unwrap();
    let error = subjects(&store).await.unwrap_err();
    assert!(error.cause.contains("format 1000, from a newer release"));
}

#[test]
fn a_full_queue_refuses_at_once() {
    let folder = tempdir().unwrap();
    let store = Store::in_folder(folder.path()).unwrap();
    let _stalled = stall(&store);
    (0..MAX_QUEUED).for_each(|_| drop(store.read(|_| Ok(()))));
    let refused = store.write(|_| Ok(())).now_or_never().unwrap();
    assert!(refused.unwrap_err().cause.contains("waiting for the disk"));
}

#[test]
fn a_store_in_memory_answers_without_waiting() {
    let store = Store::in_memory();
    assert_eq!(subjects(&store).now_or_never().unwrap().unwrap(), None);
    drop(store.clone().write(|it| insert(it, "a")));
    let read = subjects(&store).now_or_never().unwrap();
    assert_eq!(read.unwrap().unwrap(), "a");
}
