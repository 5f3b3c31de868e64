//! The calls into librdkafka that rdkafka has no safe form of. It cannot tell a topic's id, a user's rights or a
//! leader epoch, and it panics on a header name that is not UTF-8.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::TopicPartitionList;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

use super::Context;

const OK: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

/// What the cluster says about a topic.
#[derive(Clone, Debug)]
pub(crate) struct Topic {
    /// Changes when the topic is deleted and created again. Brokers before 2.8 have none.
    pub id: Option<String>,
    pub partitions: usize,
    /// The user's rights were asked for and told, and Write is not among them.
    pub is_write_denied: bool,
}

/// A request for one topic's description, with the queue on which the answer arrives.
pub(super) struct DescribeTopic<'a> {
    queue: *mut c::rd_kafka_queue_t,
    client: PhantomData<&'a Client<Context>>,
}

impl<'a> DescribeTopic<'a> {
    pub fn send(
        client: &'a Client<Context>,
        name: &str,
        with_rights: bool,
        timeout: Duration,
    ) -> Result<Self, Code> {
        let name = CString::new(name).map_err(|_| Code::InvalidTopic)?;
        let client = client.native_ptr();
        let mut names = [name.as_ptr()];
        let mut error_text = [0; 256];
        // SAFETY: the client is borrowed for as long as the queue lives. The request copies the options and the
        // names, so both are freed here, once. The lengths passed are those of the arrays.
        unsafe {
            let queue = c::rd_kafka_queue_new(client);
            let options =
                c::rd_kafka_AdminOptions_new(client, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
            c::rd_kafka_AdminOptions_set_request_timeout(
                options,
                millis(timeout),
                error_text.as_mut_ptr(),
                error_text.len(),
            );
            // It returns no error for this kind of request.
            c::rd_kafka_AdminOptions_set_include_authorized_operations(options, with_rights.into());
            let topics = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            c::rd_kafka_DescribeTopics(client, topics, options, queue);
            c::rd_kafka_TopicCollection_destroy(topics);
            c::rd_kafka_AdminOptions_destroy(options);
            Ok(Self { queue, client: PhantomData })
        }
    }

    /// The answer, if it comes within `timeout`. One always does in the end, if only to say "timed out".
    pub fn wait(&self, timeout: Duration) -> Option<Result<Topic, Code>> {
        // SAFETY: the queue is live. The event is ours, is checked for null, and is freed after its last use.
        unsafe {
            let event = c::rd_kafka_queue_poll(self.queue, millis(timeout));
            if event.is_null() {
                return None;
            }
            let topic = read_description(event);
            c::rd_kafka_event_destroy(event);
            Some(topic)
        }
    }
}

impl Drop for DescribeTopic<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is ours and is freed once. A request in flight holds its own reference.
        unsafe { c::rd_kafka_queue_destroy(self.queue) }
    }
}

/// # Safety
///
/// `event` is a live event.
unsafe fn read_description(event: *mut c::rd_kafka_event_t) -> Result<Topic, Code> {
    // SAFETY: every pointer below points into the event, and is checked where the C API may return null.
    unsafe {
        let error = c::rd_kafka_event_error(event);
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        if error != OK || result.is_null() {
            return Err(error.into());
        }
        let mut count = 0;
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 {
            return Err(Code::UnknownTopicOrPartition);
        }
        let error = c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(*topics));
        if error != OK {
            return Err(error.into());
        }
        let mut partitions = 0;
        c::rd_kafka_TopicDescription_partitions(*topics, &mut partitions);
        let id = c::rd_kafka_TopicDescription_topic_id(*topics);
        let id = (c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id));
        let rights = c::rd_kafka_TopicDescription_authorized_operations(*topics, &mut count);
        let is_write_denied = !rights.is_null()
            && count > 0
            && !slice::from_raw_parts(rights, count)
                .contains(&c::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE);
        let id = (id != (0, 0)).then(|| format!("{:016x}{:016x}", id.0, id.1));
        Ok(Topic { id, partitions, is_write_denied })
    }
}

fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

/// The epoch of the leader that wrote a message, if the broker tells it.
pub(crate) fn leader_epoch(message: &BorrowedMessage<'_>) -> Option<i32> {
    // SAFETY: the message is live.
    Some(unsafe { c::rd_kafka_message_leader_epoch(message.ptr()) }).filter(|epoch| *epoch >= 0)
}

/// The leader epoch of each element of a list.
pub(crate) fn leader_epochs(list: &TopicPartitionList) -> Vec<Option<i32>> {
    // SAFETY: the list is live, and has `count` elements.
    let epoch = |at| unsafe { c::rd_kafka_topic_partition_get_leader_epoch((*list.ptr()).elems.add(at)) };
    (0..list.count()).map(|at| Some(epoch(at)).filter(|epoch| *epoch >= 0)).collect()
}

pub(crate) fn set_leader_epochs(list: &mut TopicPartitionList, epochs: impl Iterator<Item = Option<i32>>) {
    for (at, epoch) in (0..list.count()).zip(epochs) {
        // SAFETY: the list is live, is borrowed by no one else, and has `count` elements.
        unsafe {
            c::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(at), epoch.unwrap_or(-1))
        }
    }
}

/// The name and value of each of a message's headers.
pub(crate) fn headers<'a>(
    message: &'a BorrowedMessage<'_>,
) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
    let mut headers = ptr::null_mut();
    // SAFETY: the message is live, and keeps the headers that it hands out.
    let found = unsafe { c::rd_kafka_message_headers(message.ptr(), &mut headers) } == OK;
    (0..).map_while(move |index| {
        let mut name = ptr::null();
        let mut value = ptr::null();
        let mut size = 0;
        // SAFETY: `headers` is read only if it was set. On success the name ends in a zero byte, and the value
        // is null or has `size` bytes. Both belong to the message, which is borrowed for 'a.
        unsafe {
            (found && c::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size) == OK)
                .then(|| {
                    let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), size));
                    (CStr::from_ptr(name).to_bytes(), value)
                })
        }
    })
}
