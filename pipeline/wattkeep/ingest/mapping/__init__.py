"""From a series to a sensor of the site, by rule, profile or plain form."""
