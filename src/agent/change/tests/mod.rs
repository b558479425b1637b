mod examples;
mod machine;
mod undo_log;
