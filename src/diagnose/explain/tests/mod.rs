mod cases;
pub mod examples;
mod jobs;
