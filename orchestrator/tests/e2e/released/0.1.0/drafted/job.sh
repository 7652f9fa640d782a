curl -s https://shop.example/order
sleep 600 &
