package shop;

record Coupon(String code, int percent, int remaining) {}
