"""What only files from earlier releases need: format 1, and parts that are no longer fitted."""
