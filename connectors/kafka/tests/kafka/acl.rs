//! Creates ACLs, which rdkafka has no safe call for.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr;

use harness::eventually;
use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::broker::{BROKER, PASSWORD, USER};
use crate::cluster::{TIMEOUT, Topic, config};

#[derive(Clone, Copy)]
pub struct Right(c::rd_kafka_AclOperation_t);

impl Right {
    pub const READ: Self = Self(c::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_READ);
    pub const WRITE: Self = Self(c::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE);
}

/// Leaves the user who logs in these rights to a topic, and no others.
pub fn grant_only(topic: &Topic, rights: &[Right]) {
    rights.iter().for_each(|right| grant(&topic.name, USER, *right));

    // The broker applies ACLs in order, and this one hides a topic from our user.
    let hidden = Topic::new(1);
    grant(&hidden.name, "nobody", Right::READ);
    let mut config = config();
    config.set("bootstrap.servers", &BROKER.secure_address);
    config.extend(BROKER.login("PLAIN", PASSWORD).map(|(name, value)| (name.to_owned(), value.to_owned())));
    let client: BaseConsumer = config.create().unwrap();
    eventually("the ACLs apply", || {
        client.fetch_metadata(Some(&hidden.name), TIMEOUT).unwrap().topics()[0].error().is_some()
    });
}

fn grant(topic: &str, user: &str, right: Right) {
    let client: BaseConsumer = config().create().unwrap();
    let topic = CString::new(topic).unwrap();
    let user = CString::new(format!("User:{user}")).unwrap();
    let mut complaint = [0; 256];
    // SAFETY: the client and the strings outlive the calls. All that is created is checked, and freed once.
    unsafe {
        let mut acl = c::rd_kafka_AclBinding_new(
            c::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
            topic.as_ptr(),
            c::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_LITERAL,
            user.as_ptr(),
            c"*".as_ptr(),
            right.0,
            c::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            complaint.as_mut_ptr(),
            complaint.len(),
        );
        assert!(!acl.is_null());
        let queue = c::rd_kafka_queue_new(client.client().native_ptr());
        c::rd_kafka_CreateAcls(client.client().native_ptr(), &mut acl, 1, ptr::null(), queue);
        let answer = c::rd_kafka_queue_poll(queue, TIMEOUT.as_millis() as i32);
        assert!(!answer.is_null());
        c::rd_kafka_event_destroy(answer);
        c::rd_kafka_queue_destroy(queue);
        c::rd_kafka_AclBinding_destroy(acl);
    }
}
