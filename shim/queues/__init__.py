"""YuniKorn's queue configuration: reading, validation, placement rules and limits."""
