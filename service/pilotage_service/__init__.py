"""The Pilotage service. Imports point one way: api, engine, store, core, protocol."""
