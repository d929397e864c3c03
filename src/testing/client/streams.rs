//! A test client's side of streams and client results.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Client, Event, PendingCall};
use crate::signalr::{Layout, write};

/// Streaming, and answering the server.
impl Client {
    /// Calls a method that has a [`Download`](crate::Download). Read it with
    /// [`next_item`](Self::next_item).
    pub fn start_download(&mut self, method: &str, arguments: impl Serialize) -> PendingCall {
        self.start_stream(method, &arguments, true, false)
    }

    /// Calls a method that has one [`Upload`](crate::Upload). Feed it with
    /// [`send_item`](Self::send_item), and get its result with [`finish_call`](Self::finish_call).
    pub fn start_upload(&mut self, method: &str, arguments: impl Serialize) -> PendingCall {
        self.start_stream(method, &arguments, false, true)
    }

    /// Calls a method that has one of each.
    pub fn start_duplex(&mut self, method: &str, arguments: impl Serialize) -> PendingCall {
        self.start_stream(method, &arguments, true, true)
    }

    /// Takes a download's next item. After the last comes `None`, or the method's error, once.
    pub async fn next_item<T: DeserializeOwned>(
        &mut self,
        call: &PendingCall,
    ) -> Result<Option<T>, String> {
        let next = self.wait_for_answer("a stream's item", |state| {
            match call.take_from(&mut state.items) {
                Some(item) => Some(Ok(Some(item))),
                None => Some(call.take_from(&mut state.completions)?.map(|_| None)),
            }
        });
        let item = next.await?;
        Ok(item.map(|item| item.decode().expect("the item has this type")))
    }

    /// Asks for no more of a download. Items that were on their way still arrive.
    pub fn cancel(&mut self, call: &PendingCall) {
        self.send_bytes(&write::cancellation(self.protocol, &call.0));
    }

    /// Sends an item of a call's upload.
    pub fn send_item(&mut self, call: &PendingCall, item: impl Serialize) {
        let item = write::item(self.protocol, Layout::Named, &upload_id(call), &item);
        self.send_bytes(&item.expect("the item can be encoded"));
    }

    /// Ends a call's upload, well or with an error.
    pub fn end_upload(&mut self, call: &PendingCall, outcome: Result<(), &str>) {
        let id = upload_id(call);
        self.send_bytes(&match outcome {
            Ok(()) => write::end_of_stream(self.protocol, &id),
            Err(error) => write::failure(self.protocol, &id, error),
        });
    }

    /// Answers an event that hub code [invoked](crate::Connection::invoke).
    ///
    /// # Panics
    ///
    /// If the event asks for no result.
    #[track_caller]
    pub fn answer(&mut self, event: &Event, result: impl Serialize) {
        let answer = write::completion(self.protocol, Layout::Named, question_id(event), &result);
        self.send_bytes(&answer.expect("the result can be encoded"));
    }

    /// Answers as a client whose handler has thrown.
    ///
    /// # Panics
    ///
    /// If the event asks for no result.
    #[track_caller]
    pub fn answer_with_error(&mut self, event: &Event, error: &str) {
        self.send_bytes(&write::failure(self.protocol, question_id(event), error));
    }

    fn start_stream(
        &mut self,
        method: &str,
        arguments: &impl Serialize,
        downloads: bool,
        uploads: bool,
    ) -> PendingCall {
        self.last_call += 1;
        let call = PendingCall(self.last_call.to_string());
        let upload = uploads.then(|| upload_id(&call));
        let message =
            write::stream_call(self.protocol, &call.0, method, arguments, downloads, upload);
        self.send_bytes(&message.expect("the arguments are a tuple or an array"));
        call
    }
}

fn upload_id(call: &PendingCall) -> String {
    format!("{}-upload", call.0)
}

#[track_caller]
fn question_id(event: &Event) -> &str {
    event.0.id.as_deref().expect("the event asks for a result")
}
