"""From rows to people: who a person is, a sample of people, and one row for each."""
