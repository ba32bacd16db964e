"""Getting and keeping OAuth tokens. It says which account would act, and decides nothing."""
