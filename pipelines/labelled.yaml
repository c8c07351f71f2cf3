# Payments, of which some carry a verdict. Every event gets a prediction, made before it is learned:
#   {"id": "p-1041", "amount": 18.5, "channel": "web", "verdict": "fraud"}
name: payments
kafka:
  bootstrap_servers: 127.0.0.1:9092
  input: payments # with no keys there is one model for each partition
  output: payment-predictions
events:
  label: verdict
  ignore: [id]
model:
  type: naive_bayes.NaiveBayes
results:
  include: [id]
