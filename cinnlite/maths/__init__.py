"""What each scalar operation means, written once in the IR so that it inlines and vectorizes."""
