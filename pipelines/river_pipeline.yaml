# The events of sensors.yaml, scored by the river pipeline in river_pipeline.py.
# Its state is signed, so set STREAMGEN_MODEL__SECRET to the same secret for every worker.
name: pump-trees
kafka:
  bootstrap_servers: 127.0.0.1:9092
  input: pump-readings
  output: pump-tree-scores
events:
  key: pump
  time: timestamp
model:
  type: river_pipeline:half_space_trees
  window_size: 100 # an argument of the factory
