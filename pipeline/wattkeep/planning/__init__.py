"""The questions that come before control: how to provision a site, and what a run leaves over."""
