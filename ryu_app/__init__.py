"""The EVS controller. A rule moves one way: api, rules, state, openflow."""
