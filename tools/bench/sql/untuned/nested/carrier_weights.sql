SELECT shipping.carrier, shipping.days, COUNT(*) AS parcels, SUM(shipping.fee) AS fees, MAX(shipping.weight_grams) AS heaviest
FROM orders
WHERE shipping.instructions IS NULL AND shipping.latitude > 0
GROUP BY 1, 2
ORDER BY 1, 2
