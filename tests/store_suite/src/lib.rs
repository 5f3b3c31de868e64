//! The tests that every store on a server must pass, and what a connector's own tests share with them.

pub mod job;
pub mod journaled;
pub mod maps;
pub mod rows;
mod server;
pub mod shared;
pub mod stopped;
pub mod tls;

pub use server::StoreServer;

/// Declares each test of [`shared`] for one [`StoreServer`].
#[macro_export]
macro_rules! tests {
    ($server:ty) => {
        $crate::tests!($server:
            keys_and_values_of_every_type_come_back_byte_for_byte
            a_write_and_a_read_larger_than_one_command_are_whole
            a_reader_creates_nothing_and_cannot_write
            a_newer_format_is_refused
            a_store_is_made_used_and_dropped_inside_an_async_runtime
            a_stopped_server_is_an_outage_and_the_same_map_works_once_it_is_back
            a_connection_that_died_while_idle_costs_no_error
            a_server_that_never_answers_times_out
            a_server_that_freezes_in_mid_write_times_out
            every_kind_of_state_counts_on_either_path_and_apart_from_its_log
            rows_and_their_time_index_outlast_restarts_on_either_path
            a_job_outlasts_a_restart_of_the_server_on_either_path
            a_commit_that_is_cut_before_or_after_the_server_sees_it_counts_once
            a_standby_takes_over_only_when_the_writer_goes_silent
        );
    };
    ($server:ty: $($name:ident)*) => {$(
        #[test]
        fn $name() {
            $crate::shared::$name::<$server>();
        }
    )*};
}
