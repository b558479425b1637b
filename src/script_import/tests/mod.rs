mod against_bash;
mod cases;
