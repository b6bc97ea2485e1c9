"""From a due subscription to a recorded outcome.

opening    locks what is due, and commits an invoice and an attempt for each
clearing   stores the intent's id, and checks the brake just before the confirm
settling   applies what the gateway says, whether by answer, look-up or webhook
charger    drives many attempts through those steps at once
lookups    settles attempts that were left without an outcome
catch_up   finds the payments that a restored database has forgotten
adoption   records them
"""
