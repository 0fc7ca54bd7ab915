-- A fifth set of thirty.

-- Q1 sales by store and weekday
select s_store_id, d_day_name, sum(ss_net_paid), count(distinct ss_ticket_number) from store_sales, store, date_dim
where ss_store_sk = s_store_sk and ss_sold_date_sk = d_date_sk and d_year = 2002 group by s_store_id, d_day_name order by 1, 2;

-- Q2 growth on the month before
select d_year, d_moy, paid, paid - lag(paid) over (order by d_year, d_moy) from (
  select d_year, d_moy, sum(ws_net_paid) paid from web_sales, date_dim where ws_sold_date_sk = d_date_sk
  group by d_year, d_moy) t order by 1, 2;

-- Q3 retention of one year's buyers
with years as (select distinct cs_bill_customer_sk customer, d_year from catalog_sales, date_dim where cs_sold_date_sk = d_date_sk)
select b.d_year, count(*) from years a join years b on a.customer = b.customer and b.d_year > a.d_year
where a.d_year = 1998 group by b.d_year order by 1;

-- Q4 the best customers of each state
select ca_state, c_customer_id, paid from (
  select ca_state, c_customer_id, sum(ss_net_paid) paid,
    row_number() over (partition by ca_state order by sum(ss_net_paid) desc nulls last, c_customer_id) n
  from store_sales, customer, customer_address where ss_customer_sk = c_customer_sk and c_current_addr_sk = ca_address_sk
  group by ca_state, c_customer_id) t where n <= 3 order by 1, 2;

-- Q5 refunds against the price paid
select sr_reason_sk, count(*), avg(sr_return_amt), sum(sr_return_amt) / sum(ss_net_paid) from store_returns, store_sales
where sr_ticket_number = ss_ticket_number and sr_item_sk = ss_item_sk and ss_net_paid > 100 group by sr_reason_sk order by 1;

-- Q6 days with no web order
select count(*) from date_dim where d_year between 1998 and 2003 and not exists (
  select 1 from web_sales where ws_sold_date_sk = d_date_sk and ws_quantity = 100 and ws_warehouse_sk = 2);

-- Q7 the value of stock
select w_warehouse_name, i_category, sum(inv_quantity_on_hand * i_wholesale_cost) from inventory, item, warehouse, date_dim
where inv_item_sk = i_item_sk and inv_warehouse_sk = w_warehouse_sk and inv_date_sk = d_date_sk and d_year = 2001
group by w_warehouse_name, i_category order by 1, 2;

-- Q8 late shipments
select cs_ship_mode_sk, count(*), sum(case when cs_ship_date_sk - cs_sold_date_sk > 60 then 1 else 0 end) * 100.0 / count(*),
  max(cs_ship_date_sk - cs_sold_date_sk) from catalog_sales group by cs_ship_mode_sk order by 1;

-- Q9 colours and sizes
select i_color, i_size, count(*), sum(ws_quantity) from web_sales, item where ws_item_sk = i_item_sk
  and ((i_color in ('red', 'blue', 'green') and i_size <> 'N/A') or (i_units = 'Dozen' and i_current_price > 50))
group by i_color, i_size order by 1, 2;

-- Q10 tickets far above their store's usual
with tickets as (select ss_store_sk store, ss_ticket_number, sum(ss_net_paid) paid from store_sales group by ss_store_sk, ss_ticket_number),
usual as (select store, avg(paid) mean, stddev(paid) spread from tickets group by store)
select t.store, count(*) from tickets t, usual u where t.store = u.store and paid > mean + 2 * spread group by t.store order by 1;

-- Q11 households by income and cars
select hd_income_band_sk, hd_vehicle_count, count(distinct ws_bill_customer_sk), avg(ws_net_paid)
from web_sales, household_demographics where ws_bill_hdemo_sk = hd_demo_sk group by hd_income_band_sk, hd_vehicle_count order by 1, 2;

-- Q12 the second purchase
select gap, count(*) from (
  select floor((dy - lag(dy) over (partition by customer order by dy)) / 100) gap, row_number() over (partition by customer order by dy) n
  from (select distinct ws_bill_customer_sk customer, ws_sold_date_sk dy from web_sales where ws_sold_date_sk is not null) a) b
where n = 2 group by gap order by 1;

-- Q13 sold below cost
select i_manufact, count(*), sum(ss_wholesale_cost - ss_sales_price) loss from store_sales, item
where ss_item_sk = i_item_sk and ss_sales_price < ss_wholesale_cost * 0.5
group by i_manufact having count(*) > 1000 order by loss desc, 1 fetch first 20 rows only;

-- Q14 initials
select substr(c_last_name, 1, 1), upper(substr(c_first_name, 1, 1)), count(*), sum(cs_net_paid) from catalog_sales, customer
where cs_bill_customer_sk = c_customer_sk group by substr(c_last_name, 1, 1), upper(substr(c_first_name, 1, 1)) order by 1, 2;

-- Q15 holidays against other days
select d_holiday, d_weekend, avg(paid), min(paid), max(paid) from (
  select d_date, d_holiday, d_weekend, sum(ss_net_paid) paid from store_sales, date_dim where ss_sold_date_sk = d_date_sk
  group by d_date, d_holiday, d_weekend) t group by d_holiday, d_weekend order by 1, 2;

-- Q16 quartiles of delivery cost
select ws_warehouse_sk, percentile_disc(0.25) within group (order by ws_ext_ship_cost),
  percentile_disc(0.9) within group (order by ws_ext_ship_cost), count(*) from web_sales group by ws_warehouse_sk order by 1;

-- Q17 each item in both years
select count(*), sum(case when b.quantity > a.quantity then 1 else 0 end) from
  (select ss_item_sk item, sum(ss_quantity) quantity from store_sales, date_dim
   where ss_sold_date_sk = d_date_sk and d_year = 2000 group by ss_item_sk) a left join
  (select ss_item_sk item, sum(ss_quantity) quantity from store_sales, date_dim
   where ss_sold_date_sk = d_date_sk and d_year = 2001 group by ss_item_sk) b on a.item = b.item;

-- Q18 shipped to another state
select b.ca_state, s.ca_state, count(*) orders from catalog_sales, customer_address b, customer_address s
where cs_bill_addr_sk = b.ca_address_sk and cs_ship_addr_sk = s.ca_address_sk and b.ca_state <> s.ca_state
group by b.ca_state, s.ca_state order by orders desc, 1, 2 fetch first 30 rows only;

-- Q19 categories that one buyer has tried
select kinds, count(*) from (
  select ss_customer_sk, count(distinct i_category) kinds from store_sales, item where ss_item_sk = i_item_sk
  group by ss_customer_sk) t group by kinds order by 1;

-- Q20 weeks out of stock
select i_class, count(*), count(distinct inv_item_sk) from inventory, item
where inv_item_sk = i_item_sk and (inv_quantity_on_hand = 0 or inv_quantity_on_hand is null) group by i_class order by 1;

-- Q21 a statement for a few customers
select ss_customer_sk, d_date, i_product_name, ss_net_paid,
  sum(ss_net_paid) over (partition by ss_customer_sk order by d_date, ss_ticket_number, ss_item_sk)
from store_sales, date_dim, item where ss_sold_date_sk = d_date_sk and ss_item_sk = i_item_sk
  and ss_customer_sk in (1001, 20002, 130003, 150004) order by 1, 2, ss_ticket_number, ss_item_sk;

-- Q22 the concentration of each category
select i_category, sum(part * part) from (
  select i_category, sum(cs_quantity) / sum(sum(cs_quantity)) over (partition by i_category) part from catalog_sales, item
  where cs_item_sk = i_item_sk group by i_category, i_brand) t group by i_category order by 1;

-- Q23 web buyers who never return anything
select c_preferred_cust_flag, count(*) from (
  select ws_bill_customer_sk customer from web_sales except select sr_customer_sk from store_returns) t, customer
where customer = c_customer_sk group by c_preferred_cust_flag order by 1;

-- Q24 coupons by age and gender
select cd_gender, floor((d_year - c_birth_year) / 10) age, count(*), sum(ss_coupon_amt)
from store_sales, customer, customer_demographics, date_dim
where ss_customer_sk = c_customer_sk and c_current_cdemo_sk = cd_demo_sk and ss_sold_date_sk = d_date_sk and ss_coupon_amt > 0
group by cd_gender, floor((d_year - c_birth_year) / 10) order by 1, 2;

-- Q25 revisions of an item
select a.i_category, count(*), avg(b.i_current_price - a.i_current_price) from item a, item b
where a.i_item_id = b.i_item_id and b.i_rec_start_date > a.i_rec_start_date group by a.i_category order by 1;

-- Q26 the busiest hours of each store
select ss_store_sk, hr, lines from (
  select ss_store_sk, floor(ss_sold_time_sk / 3600) hr, count(*) lines, rank() over (partition by ss_store_sk order by count(*) desc) n
  from store_sales where ss_sold_time_sk is not null group by ss_store_sk, floor(ss_sold_time_sk / 3600)) t where n <= 2 order by 1, 2;

-- Q27 orders with one dear line and one cheap
select count(distinct a.ws_order_number) from web_sales a, web_sales b
where a.ws_order_number = b.ws_order_number and a.ws_sales_price > 200 and b.ws_sales_price < 1;

-- Q28 subtotals of returns
select s_state, s_store_name, d_year, grouping(s_store_name) + grouping(d_year), sum(sr_net_loss), count(*)
from store_returns, store, date_dim where sr_store_sk = s_store_sk and sr_returned_date_sk = d_date_sk
group by s_state, rollup (s_store_name, d_year) order by 1, 2, 3, 4;

-- Q29 descriptions that mention two things
select i_category, count(*), sum(ss_net_paid) from store_sales, item where ss_item_sk = i_item_sk
  and instr(lower(i_item_desc), 'new') > 0 and i_item_desc not like '%old%' and length(i_item_desc) > 80
group by i_category order by 1;

-- Q30 last month's lines, for a spreadsheet
select cs_order_number, d_date, i_item_id, c_last_name, cs_quantity, cs_net_paid, cs_net_profit / cs_quantity
from catalog_sales, date_dim, item, customer where cs_sold_date_sk = d_date_sk and cs_item_sk = i_item_sk
  and cs_bill_customer_sk = c_customer_sk and d_year = 2002 and d_moy = 6 and cs_quantity in (1, 2, 5, 25)
order by cs_order_number, i_item_id;
