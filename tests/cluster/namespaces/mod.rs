//! Real processes of an elastic cluster on hosts of their own, through kills, lost disks, freezes and partitions.

mod faults;
mod hosts;
