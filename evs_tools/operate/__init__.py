"""The work behind the commands for daily use: up, down, rules, top and doctor."""
