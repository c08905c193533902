"""Pages and wording, built on the store's queries. The modules here are shared by all views."""
