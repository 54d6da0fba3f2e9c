"""From a request to settings. `decision` reads as the whole look-up."""
